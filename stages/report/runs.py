"""What a report knows of one trained model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stages.evaluate.results import ALIKE, TOPK, Scored, summarise
from stages.preprocess.artifact import read_labels
from stages.report.wording import kinds_of_data, marked
from stages.workspace.arrays import open_array, read_rows, row_numbers
from stages.workspace.artifact import Artifact
from stages.workspace.rows import IDS


@dataclass
class Run:
    model: Artifact
    inputs: Mapping[str, Artifact]
    scored: Scored
    audit: Mapping[str, Any]
    # The 'thumbnails', 'saliency', 'bands', 'removal' or 'internals' artifact. A CaiaError says why there is none.
    artifact: Callable[[str], Artifact]
    name: str = ""

    @cached_property
    def result(self) -> dict[str, Any]:
        return summarise(self.scored, TOPK)

    @cached_property
    def concepts(self) -> list[str]:
        return read_labels(self.inputs["test"], "test")[1].tolist()

    @cached_property
    def digests(self) -> list[str]:
        """Of each test picture's content."""
        return [self.inputs["pictures"].manifest.sources[image] for image in self.scored.candidates]

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.model.manifest.settings

    def pictures(self, stage: str, array: str, queries: Sequence[int]) -> np.ndarray:
        """The rows for these test pictures, from an artifact that has a row for each picture."""
        path = self.artifact(stage).path
        row_of = row_numbers(path, IDS)
        return read_rows(open_array(path, array), [row_of[self.digests[query]] for query in queries])


def name_runs(runs: Sequence[Run]) -> None:
    """By subject, and by as much more as it takes to tell them apart."""
    parts = {"preset": "{}", "split": "{}", "seed": "seed {}"}
    differing = [part for part in parts if len({run.result[part] for run in runs}) > 1]
    names = [
        ", ".join([marked(run.result["subject"], run.result), *(parts[p].format(run.result[p]) for p in differing)])
        for run in runs
    ]
    uses = Counter(names)
    for run, name in zip(runs, names, strict=True):
        run.name = name if uses[name] == 1 else f"{name}, {run.model.key[:6]}"


def by_method(runs: Sequence[Run]) -> list[list[Run]]:
    """The groups within which a mean makes sense."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.result[name] for name in ALIKE), []).append(run)
    return list(groups.values())


def origin(runs: Sequence[Run]) -> str:
    """What every figure is labelled with."""
    kinds = kinds_of_data(run.result for run in runs)
    leak = ", PAIRED protocol" if any(run.result["protocol"] == "paired" for run in runs) else ""
    return f"{' and '.join(kinds)} data{leak}"
