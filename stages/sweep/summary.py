"""The results of a sweep: every run, and a line of the table for each row and each published score."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import fmean, stdev

from stages.compare.records import result_of
from stages.errors import CaiaError
from stages.evaluate.results import TOPK, Scored, doubts_of
from stages.pipeline.config import Values
from stages.report.wording import kinds_of_data, terms
from stages.sweep.file import PublishedScore, SweepFile
from stages.sweep.rows import Run

MEASURES = [f"top{k}" for k in TOPK]


def _over_seeds(results: Sequence[Values]) -> Values:
    """The mean, and the standard deviation between seeds of the mean over these results' subjects."""
    seeds, cell = {result["seed"] for result in results}, Values()
    for measure in MEASURES:
        each = [fmean(result[measure] for result in results if result["seed"] == seed) for seed in sorted(seeds)]
        cell |= {measure: fmean(each), f"{measure}_sd": stdev(each) if len(each) > 1 else None}
    return cell


def _measured(runs: Sequence[Run], results: Sequence[Values], failed: Sequence[Values]) -> Values:
    """A cell with a failed run has no score: a mean of the others would pass for the whole."""
    lost = {failure["subject"] for failure in failed}
    subjects = {
        subject: None if subject in lost else _over_seeds([each for each in results if each["subject"] == subject])
        for subject in dict.fromkeys(run.subject for run in runs)
    }
    kinds = kinds_of_data(results)
    planned = runs[0].train.scored_as.replace("zero-shot", "none")  # only a score can earn that name
    tasks = {(result["protocol"], result["blocked"]) for result in results}
    return {
        "name": runs[0].row.name,
        "published": False,
        "protocol": terms(results)["protocol"] or planned,
        "blocked": any(blocked for _, blocked in tasks),
        **doubts_of(results),
        "split": runs[0].train.split,
        "folds": runs[0].train.folds,
        "data": " and ".join(kinds),
        "n_candidates": sorted({result["n_candidates"] for result in results}),
        "seeds": sorted({run.seed for run in runs}),
        "subjects": subjects,
        "mean": None if failed or len(kinds) > 1 or len(tasks) > 1 else _over_seeds(results),
        "failures": list(dict.fromkeys(failure["reason"] for failure in failed)),
        "settings": runs[0].row.settings,
    }


def _published(score: PublishedScore) -> Values:
    mean = {name: value and round(value / 100, 9) for name, value in score.model_dump(include=set(MEASURES)).items()}
    about = score.model_dump(exclude=set(MEASURES))
    return about | {"published": True, "data": "real", "subjects": {}, "mean": mean, "failures": []}


def summarise_sweep(file: SweepFile, runs: Sequence[Run], failures: Mapping[str, str]) -> Values:
    results, failed = [], []
    for (row, subject, seed), group in groupby(runs, lambda run: (run.row.name, run.subject, run.seed)):
        tasks = [run.task for run in group]  # one for each fold
        made = [task.result() for task in tasks]
        reasons = [task.why_missing(failures) for task, scores in zip(tasks, made, strict=True) if not scores]
        if not reasons:
            scored = [Scored.from_artifact(scores) for scores in made if scores]
            try:
                results.append({"row": row} | result_of(tasks[0].plan.workspace, scored))
            except CaiaError as error:  # as for a design in which no picture has a rival
                reasons = [f"scores {subject}: {error}"]
        failed += [{"row": row, "subject": subject, "seed": seed, "reason": reason} for reason in reasons]
    rows = []
    for written in file.rows:
        names = dict.fromkeys(run.row.name for run in runs if run.row.written == written)
        for name in names:
            own = ([each for each in listed if each["row"] == name] for listed in (results, failed))
            rows.append(_measured([run for run in runs if run.row.name == name], *own))
        rows += [_published(score) for score in file.published if score.name == written and names]
    rows += [_published(score) for score in file.published if score.name not in file.rows]
    inherited = dict.fromkeys(
        each for row in {run.row.name: run.row for run in runs}.values() for each in row.choices.inherited()
    )
    return {"title": file.title, "inherited": list(inherited), "rows": rows, "results": results, "failed": failed}
