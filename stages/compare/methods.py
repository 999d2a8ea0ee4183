"""Which sets of runs may be compared, and their scores on each unit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stages.compare.records import Record, among_common_rivals
from stages.errors import CaiaError, a_few


@dataclass(frozen=True)
class Method:
    name: str
    runs: Sequence[Record]

    def __post_init__(self) -> None:
        if partial := next((run for run in self.runs if run.missing_folds), None):
            raise CaiaError(
                f"'{self.name}' lacks fold {a_few(map(str, partial.missing_folds))} of {partial.subject}. "
                "Give the key of every fold."
            )
        for what in ("protocol", "split", "dataset", "simulated"):
            if len(found := sorted({str(getattr(run, what)) for run in self.runs})) > 1:
                raise CaiaError(f"The runs of '{self.name}' differ in {what}: {', '.join(found)}. Keep one kind.")
        if odd := [run for run in self.runs if run.method != self.runs[0].method]:
            raise CaiaError(
                f"The runs {self.runs[0].run} and {odd[0].run} of '{self.name}' differ in more than subject and seed. "
                "Give each method its own name."
            )
        (subject, seed), count = Counter((run.subject, run.seed) for run in self.runs).most_common(1)[0]
        if count > 1:
            raise CaiaError(f"'{self.name}' has {count} runs of {subject} with seed {seed}. Keep one of them.")

    @property
    def subjects(self) -> list[str]:
        return sorted({run.subject for run in self.runs})

    @property
    def unit(self) -> str:
        """Seeds are never the unit: they repeat one person's responses to the same pictures."""
        return "subject" if len(self.subjects) > 1 else "test picture"

    def of(self, subject: str) -> list[Record]:
        return [run for run in self.runs if run.subject == subject]

    def scores(self, measure: str) -> np.ndarray:
        """One for each unit, averaged over seeds."""
        each = [np.mean([run.hits[measure] for run in self.of(subject)], axis=0) for subject in self.subjects]
        return np.array([hits.mean() for hits in each]) if len(each) > 1 else each[0]


def require_comparable(one: Method, other: Method) -> None:
    both, (first, second) = f"'{one.name}' and '{other.name}'", (one.runs[0], other.runs[0])
    if (first.protocol == "paired") != (second.protocol == "paired"):
        raise CaiaError(
            f"{both} were scored {first.protocol} and {second.protocol}. The paired protocol leaks the answer, "
            "so it compares only with itself. Name methods of one kind, as with --row."
        )
    if first.simulated != second.simulated:
        raise CaiaError(f"Of {both}, one ran on simulated data and one on real data. Run both on the same.")
    if first.dataset != second.dataset:
        raise CaiaError(f"{both} ran on {first.dataset} and {second.dataset}. Run both on the same data set.")
    if unmatched := sorted(set(one.subjects) ^ set(other.subjects)):
        raise CaiaError(f"Only one of {both} has {a_few(unmatched)}. Name the subjects they share with --subject.")
    for subject in one.subjects:
        if len({run.test_pictures for run in [*one.of(subject), *other.of(subject)]}) > 1:
            other_ones = "other test pictures" + " or folds" * bool(first.folds or second.folds)
            raise CaiaError(f"{both} were scored on {other_ones} for {subject}. Run both on the same ones.")


def on_equal_terms(methods: Sequence[Method]) -> list[Method]:
    """Give each query of a blocked design the same rivals under every method."""
    narrowed: list[list[Record]] = [[] for _ in methods]
    for subject in methods[0].subjects:
        owners, runs = zip(*((at, run) for at, method in enumerate(methods) for run in method.of(subject)), strict=True)
        if len({len(run.contests) for run in runs}) > 1:
            raise CaiaError(
                f"Only some of these methods ranked the pictures of {subject} within blocks, so their tasks differ. "
                "Score them all with this version of caia, and on the same features."
            )
        for at, run in zip(owners, among_common_rivals(runs) if runs[0].contests else runs, strict=True):
            narrowed[at].append(run)
    return [Method(method.name, runs) for method, runs in zip(methods, narrowed, strict=True)]
