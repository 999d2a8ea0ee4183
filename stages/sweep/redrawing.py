"""A sweep over the settings of `caia reconstruct`: its runs and its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from stages.errors import CaiaError, a_few
from stages.pipeline.config import REDRAWING, Values
from stages.pipeline.redrawing import Redrawing
from stages.reconstruct.metrics.protocols import METRICS
from stages.reconstruct.report.scores import READING, SEEN, UNLIKE, cells, data_of
from stages.report.sweep_table import settings_notes
from stages.sweep.file import Repeats, SweepFile
from stages.sweep.rows import Row, blaming
from stages.sweep.tasks import Task
from stages.workspace.store import Workspace


@dataclass(frozen=True)
class RedrawingRun:
    row: Row
    subject: str
    task: Task

    @property
    def about(self) -> Values:
        return {"row": self.row.name, "subject": self.subject}


def redrawing_runs(
    file: SweepFile, rows: Sequence[Row], repeats: Repeats, workspace: Workspace, device: str
) -> list[RedrawingRun]:
    if repeats.seeds or file.repeats.seeds:
        raise CaiaError(f"{file.path}: Ridge needs no seeds. Leave them out; cross encode.seed or refine.seed instead.")
    subjects, runs = repeats.subjects or file.repeats.subjects, []
    for row in rows:
        with blaming(file, row.name):
            plan = Redrawing(
                workspace, row.choices.pinned({"prepare": {"subject": subjects} if subjects else {}}), device
            )
            for subject in plan.subjects():
                runs.append(RedrawingRun(row, subject, Task(plan, plan.scored(subject, row.refines), subject)))
    return runs


def _results(run: RedrawingRun) -> list[Values]:
    """One for each set of pictures."""
    if not (quality := run.task.result()):
        return []
    drawn = run.task.plan.workspace.get(quality.manifest.inputs["redrawn"]).info
    about = run.about | {"run": quality.key, "data": data_of(quality.info)}
    about |= {"protocol": quality.info["protocol"], "n_pictures": quality.info["n_pictures"]}
    return [
        about
        | {"pictures": name, "gains": [] if name.endswith("unfiltered") else drawn["gains"]}
        | {"cautions": list(dict.fromkeys(drawn["cautions"] + quality.info["cautions"])), **figures}
        for name, figures in quality.info["results"].items()
    ]


def _mean(results: Sequence[Values]) -> Values:
    values = {name: [result[name] for result in results] for name in METRICS}
    about = {name: results[0][name] for name in ("pictures", "protocol")}
    return (
        {"name": results[0]["row"], "published": False, **about, "subjects": [each["subject"] for each in results]}
        | {"data": " and ".join(sorted({result["data"] for result in results}))}
        | {name: None if None in each else fmean(each) for name, each in values.items()}
    )


def summarise_redrawing(file: SweepFile, runs: Sequence[RedrawingRun], failures: Mapping[str, str]) -> Values:
    """A row with a failed run has no score: a mean of the others would pass for the whole."""
    results, failed, rows = [], [], []
    by_name = {run.row.name: run.row for run in runs}
    for run in runs:
        if found := _results(run):
            results += found
        else:
            failed.append(run.about | {"reason": run.task.why_missing(failures)})
    for name in by_name:
        own = [result for result in results if result["row"] == name]
        if any(failure["row"] == name for failure in failed):
            rows.append({"name": name, "published": False, "pictures": "failed", "data": "-"})
            continue
        for pictures in dict.fromkeys(result["pictures"] for result in own):
            rows.append(_mean([result for result in own if result["pictures"] == pictures]))
    rows += [{"name": each["method"], "published": True, "pictures": "refined", **each} for each in file.quoted]
    return {
        "title": file.title,
        "task": "reconstruct",
        "inherited": list(dict.fromkeys(each for row in by_name.values() for each in row.choices.inherited(REDRAWING))),
        "rows": rows,
        "results": results,
        "failed": failed,
        "settings": {name: row.settings for name, row in by_name.items()},
    }


def redrawing_lines(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    """A baseline that several rows share is shown once."""
    distinct: dict[str, Values] = {}
    for row in summary["rows"]:
        distinct.setdefault(str(row | {"name": ""} if row["pictures"].endswith("unfiltered") else row), row)
    rows = distinct.values()
    metrics = [name for name in METRICS if any(row.get(name) is not None for row in rows)]
    return [
        {"method": row["name"], "pictures": row["pictures"].replace("_", ", "), "data": row["data"]}
        | cells(row, metrics)
        for row in rows
    ]


def redrawing_notes(summary: Mapping[str, Any]) -> list[str]:
    results, rows = summary["results"], summary["rows"]
    subjects = ", ".join(sorted({result["subject"] for result in results}))
    sources = "; ".join(dict.fromkeys(row["source"] for row in rows if row["published"]))
    cautions = dict.fromkeys(caution for result in results for caution in result["cautions"])

    def of_rows(caution: str) -> str:
        names = dict.fromkeys(result["row"] for result in results if caution in result["cautions"])
        return "" if len(names) == len(summary["settings"]) else f" for {a_few(repr(name) for name in names)}"

    notes = []
    if results:
        protocol = results[0]["protocol"]
        notes.append(f"Mean over {subjects}, {protocol} protocol. A shared baseline is shown once. {READING}")
    notes += settings_notes(summary)
    if any("SEEN" in row["data"] for row in rows):
        notes.append(SEEN)
    notes += [f"Caution{of_rows(caution)}: {caution}" for caution in cautions]
    if sources:
        notes.append(f"{UNLIKE}: {sources}.")
    return notes + [f"'{failure['row']}' failed at {failure['reason']}" for failure in summary["failed"]]
