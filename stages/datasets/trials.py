"""What every reader yields."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from stages.datasets.pickles import StoredArray
from stages.errors import CaiaError

Split = Literal["train", "test"]
SPLITS: tuple[Split, Split] = ("train", "test")

QUOTA_SEED = 20200220  # the seed of THINGS-EEG2's authors, so that the same extra trials are dropped


class AbsentError(CaiaError):
    """The files are not there at all."""


def within_quota(images: np.ndarray, quota: int) -> np.ndarray:
    """Which trials, given in time order, to keep so that no image has more than `quota`."""
    by_image = np.argsort(images, kind="stable")
    _, starts, counts = np.unique(images[by_image], return_index=True, return_counts=True)
    picks = {count: np.random.RandomState(QUOTA_SEED).permutation(count)[:quota] for count in set(counts)}
    kept = np.zeros(len(images), bool)
    for start, count in zip(starts, counts, strict=True):
        kept[by_image[start + picks[count]]] = True
    return kept


@dataclass(frozen=True, kw_only=True)
class Trials:
    """The trials of one file, in stored order."""

    path: Path
    release: str
    split: Split
    rate: float
    channels: Mapping[str, int]  # the row of each brain channel; event rows are left out
    images: np.ndarray  # the image id of each trial
    concepts: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ContinuousTrials(Trials):
    signal: StoredArray  # (rows, samples)
    onsets: np.ndarray
    day: int
    quota: int  # the showings of each image to keep


@dataclass(frozen=True, kw_only=True)
class CutTrials(Trials):
    """Epochs that their publisher has already cut and whitened."""

    epochs: StoredArray  # (images, repetitions, rows, times)
    places: np.ndarray  # (trials, 2): each trial's image and repetition in `epochs`
    times: np.ndarray
    whitener_saw_test: bool


class Pictures(Protocol):
    root: Path
    files: dict[str, str]  # the path of each image id in use

    def numbering(self) -> Mapping[Split, list[str]] | str:
        """The image id of each image number, or why that cannot be known."""


class Source(Protocol):
    """A data set in a folder."""

    root: Path
    default_channels: tuple[str, ...]

    @property
    def subjects(self) -> list[str]: ...

    @property
    def pictures(self) -> Pictures: ...

    def files(self, subject: str) -> list[Path]:
        """The recordings to read, found quickly."""

    def trials(self, subject: str) -> list[Trials]:
        """Their trials that have a picture in use."""
