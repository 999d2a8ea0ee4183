"""Ranks a fixed gallery for one trial at a time, and gathers the evidence of repeated showings."""

import logging
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from stages.features.artifact import PictureRows
from stages.portable.events import Event
from stages.portable.folder import Model
from stages.train.data import code_pictures

log = logging.getLogger("caia")


class Candidate(NamedTuple):
    picture: str
    confidence: float  # the probability that it was seen, if one of the gallery was
    score: float


@dataclass(frozen=True)
class Ranking:
    """An event that cannot be decoded has a `problem` and no candidates."""

    event: int
    marker: str
    onset: float | None
    problem: str | None = None
    repetitions: int = 0
    calibrated: bool = False  # whether the calibration reaches this many repetitions and pictures
    top: Sequence[Candidate] = ()
    scores: np.ndarray | None = field(default=None, repr=False)  # of the whole gallery, in its order

    def as_json(self) -> dict[str, Any]:
        about = {"event": self.event, "marker": self.marker, "onset": self.onset}
        if self.problem:
            return about | {"problem": self.problem}
        top = [candidate._asdict() for candidate in self.top]
        return about | {"repetitions": self.repetitions, "calibrated": self.calibrated, "top": top}


class Evidence:
    """The mean of each marker's latest `repetitions` trials, or of all. It keeps the `markers` seen last."""

    def __init__(self, repetitions: int | None, markers: int | None = None) -> None:
        self._limit, self._markers = repetitions, markers
        self._seen: OrderedDict[str, tuple[np.ndarray, int, deque[np.ndarray]]] = OrderedDict()

    def add(self, marker: str, trial: np.ndarray) -> tuple[np.ndarray, int]:
        if self._limit == 1:
            return trial, 1
        total, count, latest = self._seen.pop(marker, None) or (np.zeros(trial.shape), 0, deque())
        if self._limit:
            latest.append(trial)
            if count == self._limit:
                total, count = total - latest.popleft(), count - 1
        total, count = total + trial, count + 1
        self._seen[marker] = total, count, latest
        if self._markers and len(self._seen) > self._markers:
            self._seen.popitem(last=False)
        return (total / count).astype(np.float32), count


class Ranker:
    @torch.inference_mode()
    def __init__(self, model: Model, pictures: Sequence[str], stored: PictureRows) -> None:
        self.pictures, self._mixture, self._calibration = pictures, model.mixture, model.card.calibration
        self._members = model.mixture.members
        if (shape := model.card.architecture).blend == "pixels" and shape.fusion == "attention":
            log.warning("warning: this model runs its image network on every picture for every event, which is slow")
        # Copies of one picture are scored once, so that they tie exactly.
        rows, self._copy_of = np.unique(stored.rows_of(pictures), return_inverse=True)
        self._galleries = [member.gallery(code_pictures(member.coder, stored, rows)) for member in self._members]

    @torch.inference_mode()
    def rank(self, event: Event, trial: np.ndarray, repetitions: int, top: int) -> Ranking:
        query, pairs = torch.tensor(trial[None]), zip(self._members, self._galleries, strict=True)
        each = [member.compare(member.align(query), gallery)[0][0] for member, gallery in pairs]
        scores = self._mixture.join(each)[self._copy_of]
        if not scores.isfinite().all():
            return Ranking(*event, problem="its scores are not finite")
        confidence = (scores * self._calibration.sharpness_at(repetitions, len(scores))).softmax(0)
        best = scores.topk(min(top, len(scores))).indices
        names = (self.pictures[row] for row in best.tolist())
        candidates = list(map(Candidate, names, confidence[best].tolist(), scores[best].tolist()))
        covered = self._calibration.covers(repetitions, len(scores))
        return Ranking(*event, None, repetitions, covered, candidates, scores.numpy())
