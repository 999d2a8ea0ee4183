"""A sweep's part of a report, from the JSON file that `caia sweep` wrote."""

from pathlib import Path
from typing import Annotated, Any, Self

from matplotlib.figure import Figure as Canvas
from pydantic import BaseModel, ConfigDict, Field, model_validator

from stages.errors import CaiaError
from stages.evaluate.results import TOPK
from stages.report.blocks import Fact, Figure, Section, Table, Text
from stages.report.drawing import BLUE, GREY, ORANGE, draw
from stages.report.scores import SIMULATED, label_rows
from stages.report.sweep_table import Summary, as_records, lines_of, notes_on
from stages.report.wording import PAIRED, tops, warnings_on
from stages.workspace.files import read_json

MOST_DRAWN, MOST_LISTED = 80, 2000  # rows, and runs
MOST_COLUMNS = 7

Share = Annotated[float, Field(ge=0, le=1)]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class _Cell(_Stored):
    top1: Share
    top5: Share | None
    top1_sd: Share | None = None
    top5_sd: Share | None = None


class _Row(_Stored):
    name: str
    published: bool
    protocol: str
    split: str
    data: str
    subjects: dict[str, _Cell | None]
    mean: _Cell | None
    failures: list[str]
    n_candidates: list[int] = []
    seeds: list[int] = []
    source: str = ""


class _Result(_Stored):
    row: str
    run: str = Field(pattern="^[0-9a-f]+$")
    subject: str
    seed: int
    protocol: str
    simulated: bool
    whitener_saw_test: bool
    cautions: list[str]
    n_candidates: int
    top1: Share
    top1_low: Share
    top1_high: Share
    top1_chance: Share
    top5: Share
    top5_low: Share
    top5_high: Share
    top5_chance: Share
    mean_rank: float
    mrr: Share


class _Sweep(_Stored):
    title: str
    inherited: list[str]
    overrides: list[str]
    rows: list[_Row]
    results: list[_Result]

    @model_validator(mode="after")
    def _something_was_run(self) -> Self:
        if not any(row.seeds for row in self.rows):
            raise ValueError
        return self


def read_sweep_results(path: Path) -> dict[str, Any]:
    try:
        return _Sweep.model_validate(read_json(path)).model_dump()
    except (ValueError, RecursionError):
        raise CaiaError(
            f"{path} holds no sweep's results. Give the .json file that 'caia sweep' wrote, "
            "which by default is in the workspace's exports/sweeps."
        ) from None


def _kinds(sweep: Summary) -> list[str]:
    return sorted({"simulated" if result["simulated"] else "real" for result in sweep["results"]})


def sweep_facts(sweep: Summary) -> list[Fact]:
    rows, results = [row for row in sweep["rows"] if not row["published"]], sweep["results"]
    failed, kinds = sum(bool(row["failures"]) for row in rows), _kinds(sweep)
    protocols = ", ".join(dict.fromkeys(row["protocol"] for row in rows))
    splits = ", ".join(dict.fromkeys(row["split"] for row in rows))
    subjects, seeds = (len({result[name] for result in results}) for name in ("subject", "seed"))
    return [
        Fact("Methods", str(len(rows)), f"{failed} with a failed run" * bool(failed), "bad" if failed else "plain"),
        Fact("Runs", str(len(results)), f"subjects: {subjects}; seeds: {seeds}"),
        Fact("Protocol", protocols, splits, "bad" if "paired" in protocols else "plain"),
        Fact(
            "Data",
            " and ".join(kinds).replace("simulated", "SIMULATED") or "none",
            tone="warning" if "simulated" in kinds else "plain",
        ),
    ]


def _figure(sweep: Summary) -> Figure:
    rows = sweep["rows"][:MOST_DRAWN]
    names = [
        row["name"]
        + " (published)" * row["published"]
        + " (PAIRED)" * (row["protocol"] == "paired")
        + " (failed)" * bool(row["failures"])
        for row in rows
    ]

    def plot(canvas: Canvas) -> None:
        for axes, k in zip(canvas.subplots(1, len(TOPK), sharey=True), TOPK, strict=True):
            measure, place_of = f"top{k}", {row["name"]: at for at, row in enumerate(rows) if not row["published"]}
            means = [(at, row) for at, row in enumerate(rows) if row["mean"] and row["mean"][measure] is not None]
            colours = [
                GREY if row["published"] else ORANGE if row["protocol"] == "paired" else BLUE for _, row in means
            ]
            axes.barh(
                [at for at, _ in means], [100 * row["mean"][measure] for _, row in means], 0.7, color=colours, alpha=0.6
            )
            results = [result for result in sweep["results"] if result["row"] in place_of]
            axes.scatter(
                [100 * each[measure] for each in results], [place_of[each["row"]] for each in results], 8, "black", lw=0
            )
            for at, chance in {(place_of[each["row"]], each[f"{measure}_chance"]) for each in results}:
                axes.plot([100 * chance] * 2, [at - 0.5, at + 0.5], ":", color="black", linewidth=1.2)
            axes.set(xlabel=f"top-{k} accuracy (%)", xlim=(0, None))
            label_rows(axes, names)

    caption = "A bar is a method's mean, each dot is one run, and the dotted line is chance."
    caption += f" The table has the other {len(sweep['rows']) - len(rows)} rows." * (len(sweep["rows"]) > len(rows))
    origin = (
        " and ".join(_kinds(sweep) or ["no"]) + " data" + "; grey: published" * any(row["published"] for row in rows)
    )
    return draw("sweep-accuracy", "Accuracy by method", caption, as_records(sweep), origin, 1 + 0.26 * len(rows), plot)


def _runs(sweep: Summary) -> Table:
    results = sweep["results"]
    rows = [
        {"method": each["row"]}
        | {name: each[name] for name in ("subject", "seed", "protocol")}
        | {"data": "SIMULATED" if each["simulated"] else "real", "candidates": each["n_candidates"]}
        | tops(each, TOPK)
        | {"run": each["run"]}
        for each in results[:MOST_LISTED]
    ]
    numbers = [{name: each[name] for name in each if name not in ("ranks", "hits")} for each in results]
    caption = f"The CSV has all {len(results):,}. " * (len(results) > len(rows))
    return Table(
        "sweep-runs", "Every run", rows, f"{caption}'caia report --run KEY' reports on any of them.", numbers, True
    )


def sweep_section(sweep: Summary) -> Section:
    warnings = [Text(SIMULATED, "warning")] * ("simulated" in _kinds(sweep))
    lines = dict.fromkeys(line for result in sweep["results"] for line in warnings_on(result))
    warnings += [Text(line, "bad" if line == PAIRED else "warning") for line in lines]
    rows = lines_of(sweep)
    if len(rows[0]) > MOST_COLUMNS:  # the table scrolls, and its last column would be out of sight
        rows = [{"method": row["method"], "mean": row["mean"]} | row for row in rows]
    table = Table("sweep", sweep["title"], rows, " ".join(notes_on(sweep)), as_records(sweep))
    return Section("Sweep", [*warnings, table, _figure(sweep), *([_runs(sweep)] if sweep["results"] else [])])
