"""The checks that nothing of the test was also in training."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stages.audit.likeness import SAME, likeness
from stages.audit.verdict import FAILED, NOT_RUN, Verdict
from stages.datasets.catalogue import name_without_number
from stages.errors import CaiaError, a_few
from stages.preprocess.artifact import labelled, read_labels
from stages.train.artifact import learned_from
from stages.train.data import teachers
from stages.workspace.artifact import Artifact

Clash = dict[str, Any]  # a 'test' and a 'train' image id, and what they share


class Overlap:
    def __init__(self, model: Artifact, inputs: Mapping[str, Artifact]) -> None:
        self._inputs, self._digest = inputs, inputs["pictures"].manifest.sources
        self._test, used = sorted(labelled(*read_labels(inputs["test"], "test"))), learned_from(model)
        offered = [*teachers(inputs), *([inputs["test"]] if model.info.get("calibration") else [])]
        self._train = sorted(used.union(*(labelled(*read_labels(epochs, "train")) for epochs in offered)))
        self._learned = {image for image, _ in used}

    @property
    def images(self) -> set[str]:
        return {image for image, _ in (*self._test, *self._train)}

    def _sharing(self, name: str, marks: Callable[[str, str], set[str]]) -> list[Clash]:
        tested = {mark: image for image, concept in self._test for mark in marks(image, concept)}
        shared = ((image, marks(image, concept) & tested.keys()) for image, concept in self._train)
        return [{"test": tested[min(both)], "train": image, name: min(both)} for image, both in shared if both]

    def _verdict(self, clashes: list[Clash], clean: str, figures: dict[str, Any]) -> Verdict:
        used = [clash for clash in clashes if clash["train"] in self._learned]
        left_out = [clash for clash in clashes if clash["train"] not in self._learned]
        pairs = (f"{clash['train']} (test: {clash['test']})" for clash in used)
        summary = f"learned from {a_few(pairs)}" if used else clean
        summary += f"; training left out {a_few(clash['train'] for clash in left_out)}" if left_out else ""
        return Verdict.of(bool(used), summary, figures | {"in_both": used, "left_out": left_out})

    def concepts(self) -> Verdict:
        is_things = self._inputs["test"].info["dataset"].startswith("things")

        def names(image: str, concept: str) -> set[str]:
            # A THINGS file names its own concept, whatever folder it was put in.
            spellings = [concept, *([name_without_number(image)] if is_things else [])]
            return {re.sub(r"[\s_-]+", "_", spelling.casefold()) for spelling in spellings}

        tested, trained = (len({concept for _, concept in labels}) for labels in (self._test, self._train))
        clean = f"learned from none of the {tested:,} test concepts"
        return self._verdict(self._sharing("concept", names), clean, {"n_test": tested, "n_train": trained})

    def duplicates(self, thumbnails: Callable[[], Artifact]) -> Verdict:
        test, train = (sorted({image for image, _ in labels}) for labels in (self._test, self._train))
        clashes = self._sharing("digest", lambda image, _: {self._digest[image]})
        figures: dict[str, Any] = {"n_test": len(test), "n_train": len(train), "threshold": SAME}
        try:
            small = thumbnails()
        except CaiaError as error:
            exact = self._verdict(clashes, "learned from no identical file", figures)
            reason = f"{exact.summary}, but other copies could not be sought: {error}"
            return exact if exact.state == FAILED else Verdict(NOT_RUN, reason, exact.figures)
        these, those = ([self._digest[image] for image in images] for images in (test, train))
        numbers = np.split(np.unique(these + those, return_inverse=True)[1], [len(these)])  # faster than text
        alike = np.where(np.equal.outer(*numbers), 0, likeness(small, these, those))
        clashes += [
            {"test": test[row], "train": train[column], "likeness": float(alike[row, column])}
            for row, column in np.argwhere(alike >= SAME)
        ]
        figures["closest"] = float(alike.max())
        clean = f"learned from no copy of {len(test):,} test pictures (closest {alike.max():.2f}; fails from {SAME})"
        return self._verdict(clashes, clean, figures)
