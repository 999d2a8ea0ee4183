"""What is kept of a scored run, so that it can be compared without its workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from stages.errors import CaiaError
from stages.evaluate.protocol import sweep_as_now_named
from stages.evaluate.results import TOPK, Scored, summarise
from stages.model.ranks import Ranks
from stages.workspace.checksums import digest_of_value
from stages.workspace.files import read_json
from stages.workspace.store import Workspace


class Contest(BaseModel):
    """How a query of a blocked design fared. Pictures are numbered in the order of a record's digest."""

    block: int  # the lowest number among the pictures that it was ranked against, itself included
    better: list[int]
    tied: list[int]


class Record(BaseModel):
    run: str
    dataset: str
    subject: str
    seed: int
    split: str
    method: str  # the same for runs that differ only in subject and seed
    protocol: str
    simulated: bool
    folds: int | None = None
    missing_folds: list[int] = []
    test_pictures: str  # a digest of their content
    hits: dict[str, list[float]]  # each query's credit under 'top1' and 'top5', in the order of that digest
    contests: list[Contest] = []  # of a blocked design, for every test picture
    whitener_saw_test: bool = False
    cautions: list[str] = []


class _Failure(BaseModel):
    row: str


class _Result(Record):
    row: str


class _Results(BaseModel):
    results: list[_Result]
    failed: list[_Failure] = []


def _contests(scores: np.ndarray, first: int) -> list[dict[str, Any]]:
    """`scores` are those among rivals, of the pictures that are numbered from `first`."""
    numbers = first + np.arange(len(scores))
    return [
        {"block": int(numbers[np.isfinite(row)][0])}
        | {"better": numbers[row > right].tolist(), "tied": numbers[row == right].tolist()}
        for row, right in zip(scores, scores.diagonal(), strict=True)
    ]


def among_common_rivals(runs: Sequence[Record]) -> list[Record]:
    """Rank one subject's queries against the same rivals in every run. Other features may find other blocks."""
    found = np.array([[contest.block for contest in run.contests] for run in runs])
    blocks, narrowed = np.unique(found, axis=1, return_inverse=True)[1].ravel(), []
    for run in runs:
        own = list(zip(run.contests, blocks, strict=True))
        better, tied = np.array([[sum(blocks[each] == block) for each in (c.better, c.tied)] for c, block in own]).T
        ranks = Ranks(better, tied, len(blocks), blocks)
        if not ranks.has_rival.any():
            raise CaiaError(f"No test picture of {run.subject} has the same rival in all runs. Compare fewer methods.")
        hits = {f"top{k}": ranks.top(k)[ranks.has_rival].tolist() for k in TOPK}
        narrowed.append(run.model_copy(update={"hits": hits}))
    return narrowed


def result_of(workspace: Workspace, scored: Sequence[Scored]) -> dict[str, Any]:
    """Return all that `caia eval` reports of a model or its folds, and the rest of a record."""
    model = workspace.manifest(workspace.locate(scored[0].about["run"], "model"))
    content = workspace.manifest(workspace.locate(model.inputs["pictures"], "pictures")).sources
    pictures, hits = [], {f"top{k}": list[float]() for k in TOPK}
    result, contests = summarise(scored, TOPK), list[dict[str, Any]]()
    for each in scored:  # fold by fold, so that other folds of the same pictures have another digest
        own = [content[image] for image in each.candidates]
        order = sorted(range(len(own)), key=own.__getitem__)
        pictures.append(sorted(own))
        for k in TOPK:
            hits[f"top{k}"] += each.ranks.top(k)[order][each.ranks.has_rival[order]].tolist()
        if result["blocked"]:
            contests += _contests(each.among_rivals[np.ix_(order, order)], len(contests))
    digest = digest_of_value(pictures if len(scored) > 1 else pictures[0])
    return result | {"test_pictures": digest, "hits": hits} | ({"contests": contests} if contests else {})


def read_results(paths: Sequence[Path]) -> tuple[dict[str, list[Record]], set[str]]:
    """The runs of each row, and the rows with a failed run. Rows of several files are named FILE:ROW."""
    rows: dict[str, list[Record]] = {}
    failures = set()
    for path in paths:
        try:
            stored = _Results.model_validate(sweep_as_now_named(read_json(path)))
        except ValueError:
            raise CaiaError(f"{path} holds no sweep's results. Give the .json file that 'caia sweep' wrote.") from None
        label = path.stem if [other.stem for other in paths].count(path.stem) == 1 else path
        prefix = f"{label}:" if len(paths) > 1 else ""
        for result in stored.results:
            rows.setdefault(prefix + result.row, []).append(result)
        for failure in stored.failed:
            rows.setdefault(prefix + failure.row, [])
            failures.add(prefix + failure.row)
    return rows, failures
