"""The checks that nothing of the test was also in training."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from stages.audit.verdict import FAILED, NOT_RUN, Verdict
from stages.errors import CaiaError, a_few
from stages.evaluate.cautions import concept_names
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

    def learned(self, clashes: list[Clash]) -> list[str]:
        return [f"{clash['train']} (test: {clash['test']})" for clash in clashes if clash["train"] in self._learned]

    def _verdict(self, clashes: list[Clash], clean: str, figures: dict[str, Any]) -> Verdict:
        used = [clash for clash in clashes if clash["train"] in self._learned]
        left_out = [clash for clash in clashes if clash["train"] not in self._learned]
        summary = f"learned from {a_few(self.learned(used))}" if used else clean
        summary += f"; training left out {a_few(clash['train'] for clash in left_out)}" if left_out else ""
        return Verdict.of(bool(used), summary, figures | {"in_both": used, "left_out": left_out})

    def concepts(self) -> Verdict:
        names = partial(concept_names, dataset=self._inputs["test"].info["dataset"])
        tested, trained = (len({concept for _, concept in labels}) for labels in (self._test, self._train))
        clean = f"learned from none of the {tested:,} test concepts"
        return self._verdict(self._sharing("concept", names), clean, {"n_test": tested, "n_train": trained})

    def copies(self, pairs: Sequence[Sequence[str]]) -> list[Clash]:
        """Find the training pictures that are a test picture's file, or are paired with it, by digest."""
        partners = defaultdict(set)
        for one, other in pairs:
            partners[one].add(other)
            partners[other].add(one)
        tested = {self._digest[image]: image for image, _ in self._test}
        tested = {copy: image for digest, image in tested.items() for copy in partners[digest]} | tested
        train = {image: self._digest[image] for image, _ in self._train}
        return [
            {"test": tested[digest], "train": image, "digest": digest}
            for image, digest in train.items()
            if digest in tested
        ]

    def duplicates(self, pairs: Callable[[], Sequence[Sequence[str]]]) -> Verdict:
        test, train = (len({image for image, _ in labels}) for labels in (self._test, self._train))
        figures = {"n_test": test, "n_train": train}
        try:
            clashes = self.copies(pairs())
        except CaiaError as error:
            exact = self._verdict(self.copies([]), "learned from no identical file", figures)
            reason = f"{exact.summary}, but other copies could not be sought: {error}"
            return exact if exact.state == FAILED else Verdict(NOT_RUN, reason, exact.figures)
        return self._verdict(clashes, f"learned from no copy of {test:,} test pictures", figures)
