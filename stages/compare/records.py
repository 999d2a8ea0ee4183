"""What is kept of a scored run, so that it can be compared without its workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stages.errors import CaiaError
from stages.evaluate.results import TOPK, Scored, summarise
from stages.workspace.checksums import digest_of_value
from stages.workspace.files import read_json
from stages.workspace.store import Workspace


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


class _Failure(BaseModel):
    row: str


class _Result(Record):
    row: str


class _Results(BaseModel):
    results: list[_Result]
    failed: list[_Failure] = []


def result_of(workspace: Workspace, scored: Sequence[Scored]) -> dict[str, Any]:
    """Return all that `caia eval` reports of a model or its folds, and the rest of a record."""
    model = workspace.manifest(workspace.locate(scored[0].about["run"], "model"))
    content = workspace.manifest(workspace.locate(model.inputs["pictures"], "pictures")).sources
    pictures, hits = [], {f"top{k}": list[float]() for k in TOPK}
    for each in scored:  # fold by fold, so that other folds of the same pictures have another digest
        own = [content[image] for image in each.candidates]
        order = sorted(range(len(own)), key=own.__getitem__)
        pictures.append(sorted(own))
        for k in TOPK:
            hits[f"top{k}"] += each.ranks.top(k)[order].tolist()
    digest = digest_of_value(pictures if len(scored) > 1 else pictures[0])
    return summarise(scored, TOPK) | {"test_pictures": digest, "hits": hits}


def read_results(paths: Sequence[Path]) -> tuple[dict[str, list[Record]], set[str]]:
    """The runs of each row, and the rows with a failed run. Rows of several files are named FILE:ROW."""
    rows: dict[str, list[Record]] = {}
    failures = set()
    for path in paths:
        try:
            stored = _Results.model_validate(read_json(path))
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
