"""What a report knows of one trained model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.evaluate.results import Scored, kind_of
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
    result: Mapping[str, Any]  # the folds of a cross-validation share theirs
    audit: Mapping[str, Any]
    # The 'thumbnails', 'saliency', 'bands', 'removal' or 'internals' artifact. A CaiaError says why there is none.
    artifact: Callable[[str], Artifact]
    result_name: str = ""

    @property
    def fold(self) -> int | None:
        return self.scored.about.get("fold")

    @property
    def name(self) -> str:
        return self.result_name + f", fold {self.fold}" * bool(self.fold)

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

    @property
    def made_from(self) -> list[Artifact]:
        """The artifacts whose settings shaped the model, in order."""
        saliency = []
        with suppress(CaiaError):
            saliency.append(self.artifact("saliency"))
        return [self.inputs["test"], *saliency, *filter(None, [self.inputs.get("features")]), self.model]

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
    uses = Counter(name for name, _ in {(name, run.result["run"]) for name, run in zip(names, runs, strict=True)})
    for run, name in zip(runs, names, strict=True):
        run.result_name = name if uses[name] == 1 else f"{name}, {run.result['run'][:6]}"


def one_for_each_result(runs: Sequence[Run]) -> list[Run]:
    """Leave out all but the first fold of each cross-validation."""
    firsts: dict[str, Run] = {}
    for run in runs:
        firsts.setdefault(run.result["run"], run)
    return list(firsts.values())


def by_method(runs: Sequence[Run]) -> list[list[Run]]:
    """The groups within which a mean makes sense."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(kind_of(run.result), []).append(run)
    return list(groups.values())


def origin(runs: Sequence[Run]) -> str:
    """What every figure is labelled with."""
    kinds = kinds_of_data(run.result for run in runs)
    protocols = dict.fromkeys(run.result["protocol"].replace("paired", "PAIRED") for run in runs)
    return f"{' and '.join(kinds)} data" + "".join(f", {name} protocol" for name in protocols if name != "zero-shot")
