"""A sweep's part of a report."""

from matplotlib.figure import Figure as Canvas

from stages.evaluate.results import TOPK, as_row
from stages.report.blocks import Fact, Figure, Section, Table
from stages.report.drawing import BLUE, GREY, ORANGE, draw
from stages.report.scores import label_rows, warning_texts
from stages.report.sweep_table import Summary, as_records, lines_of, notes_on
from stages.report.wording import candidates, kinds_of_data, tops, warnings_by

MOST_DRAWN, MOST_LISTED = 80, 2000  # rows, and runs
MOST_COLUMNS = 7


def sweep_facts(sweep: Summary) -> list[Fact]:
    rows, results = [row for row in sweep["rows"] if not row["published"]], sweep["results"]
    failed, kinds = sum(bool(row["failures"]) for row in rows), kinds_of_data(sweep["results"])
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
        + f" ({row['protocol'].replace('paired', 'PAIRED')})" * (row["protocol"] not in ("zero-shot", "external"))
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
        " and ".join(kinds_of_data(sweep["results"]) or ["no"])
        + " data"
        + "; grey: published" * any(row["published"] for row in rows)
    )
    return draw("sweep-accuracy", "Accuracy by method", caption, as_records(sweep), origin, 1 + 0.26 * len(rows), plot)


def _runs(sweep: Summary) -> Table:
    results = sweep["results"]
    rows = [
        {"method": each["row"]}
        | {name: each[name] for name in ("subject", "seed", "protocol")}
        | {"data": "SIMULATED" if each["simulated"] else "real", "candidates": candidates(each)}
        | tops(each, TOPK)
        | {"verdict": each["verdict"], "run": " ".join(each["runs"]) or each["run"]}
        for each in results[:MOST_LISTED]
    ]
    numbers = [as_row(each) for each in results]
    caption = f"The CSV has all {len(results):,}. " * (len(results) > len(rows))
    notes = warnings_by((f"'{each['row']}'", each) for each in results)
    caption = " ".join([f"{caption}'caia report --run KEY' reports on any of them.", *notes])
    return Table("sweep-runs", "Every run", rows, caption, numbers, True)


def sweep_section(sweep: Summary) -> Section:
    warnings = warning_texts(sweep["results"])
    rows = lines_of(sweep)
    if len(rows[0]) > MOST_COLUMNS:  # the table scrolls, and its last column would be out of sight
        rows = [{"method": row["method"], "mean": row["mean"]} | row for row in rows]
    table = Table("sweep", sweep["title"], rows, " ".join(notes_on(sweep)), as_records(sweep))
    return Section("Sweep", [*warnings, table, _figure(sweep), *([_runs(sweep)] if sweep["results"] else [])])
