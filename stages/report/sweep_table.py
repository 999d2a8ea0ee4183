"""The cells and notes of a sweep's table. No row is ranked or bolded."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from stages.report.wording import PAIRED, terms, warnings_by

Summary = Mapping[str, Any]

MEASURES = ("top1", "top5")


def _subjects(summary: Summary) -> list[str]:
    return sorted({subject for row in summary["rows"] for subject in row["subjects"]})


def _results(summary: Summary, row: Summary) -> list[Summary]:
    return [] if row["published"] else [result for result in summary["results"] if result["row"] == row["name"]]


def _chance(results: Sequence[Summary]) -> dict[str, float | None]:
    return {name: fmean(result[f"{name}_chance"] for result in results) if results else None for name in MEASURES}


def _percent(scores: Summary, measure: str) -> str:
    value, spread = scores[measure], scores.get(f"{measure}_sd")
    return "-" if value is None else f"{100 * value:.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")


def _line(row: Summary, subjects: list[str]) -> dict[str, str]:
    def cell(scores: Summary | None) -> str:
        if scores is None:
            return "failed" if row["failures"] else "-"
        return " / ".join(_percent(scores, measure) for measure in MEASURES)

    ways = "up to " * row.get("blocked", False) + "/".join(map(str, row.get("n_candidates", [])))
    data = row["data"].replace("simulated", "SIMULATED")
    return {
        "method": row["name"] + " (published)" * row["published"],
        "protocol": row["protocol"].replace("paired", "PAIRED"),
        "split": row["split"] + (f", {row['folds']} folds" if row.get("folds") else ""),
        "data": f"{data}, {ways}-way" if ways else data or "-",
        **{subject: cell(row["subjects"][subject]) if subject in row["subjects"] else "-" for subject in subjects},
        "mean": cell(row["mean"]),
    }


def lines_of(summary: Summary) -> list[dict[str, str]]:
    return [_line(row, _subjects(summary)) for row in summary["rows"]]


def settings_notes(summary: Summary) -> list[str]:
    given = {"Run with": summary["overrides"], "From caia.toml and earlier commands:": summary["inherited"]}
    return [f"{lead} {' '.join(settings)}." for lead, settings in given.items() if settings]


def notes_on(summary: Summary) -> list[str]:
    rows = summary["rows"]
    seeds, protocols = sorted({seed for row in rows for seed in row.get("seeds", [])}), {r["protocol"] for r in rows}
    spread = f"mean ± standard deviation over seeds {', '.join(map(str, seeds))}" if seeds[1:] else f"seed {seeds[0]}"
    sources = "; ".join(dict.fromkeys(row["source"] for row in rows if row["published"]))
    notes = [f"Top-1 / top-5 accuracy in %, {spread}.", *settings_notes(summary)]
    notes += [PAIRED] * ("paired" in protocols)
    notes += [
        line for line in warnings_by((f"'{each['row']}'", each) for each in summary["results"]) if PAIRED not in line
    ]
    for row in (row for row in rows if row.get("blocked")):
        chance = _chance(_results(summary, row))
        notes.append(f"For '{row['name']}', chance is {' / '.join(_percent(chance, name) for name in MEASURES)}.")
    if "calibrated" in protocols:
        notes.append("Calibrated: the model was adapted with this subject's training trials.")
    if sources:
        notes.append(f"Published rows are quoted, not run here: {sources}.")
    if "external" in protocols:
        notes.append("External: caia cannot check how that score was made.")
    return notes + [f"'{row['name']}' failed at {reason}" for row in rows for reason in row["failures"]]


def as_records(summary: Summary) -> list[dict[str, object]]:
    """For CSV: one number a cell, in 0..1 like those of `caia eval`."""
    figures = [measure + suffix for measure in MEASURES for suffix in ("", "_sd")]
    return [
        {name: row.get(name) for name in ("name", "published", "protocol", "split", "data", "n_candidates", "seeds")}
        | {
            f"{column}_{figure}": ((row["subjects"] | {"mean": row["mean"]}).get(column) or {}).get(figure)
            for column in [*_subjects(summary), "mean"]
            for figure in figures
        }
        | {"folds": row.get("folds"), "source": row.get("source"), "failed": row["failures"]}
        | {"overrides": None if row["published"] else summary["overrides"]}
        | {f"{name}_chance": chance for name, chance in _chance(_results(summary, row)).items()}
        | {"cautions": terms(_results(summary, row))["cautions"]}
        for row in summary["rows"]
    ]
