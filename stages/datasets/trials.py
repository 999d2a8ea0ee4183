"""What every reader yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from stages.datasets.breaks import Records, gaps_of
from stages.errors import CaiaError

Split = Literal["train", "test"]
SPLITS: tuple[Split, Split] = ("train", "test")
PER_TRIAL = ("places", "images", "concepts")  # the fields of Trials that have a value for each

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


class Marker(NamedTuple):
    place: int  # a sample of a continuous recording, or the number of an epoch
    code: str


class Stretch(NamedTuple):
    """A part of a recording that is marked bad, or a break."""

    start: int
    stop: int
    text: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """One file, opened as far as its shapes and names."""

    path: Path
    release: str
    rate: float
    channels: Mapping[str, int]  # the row of each brain channel; event and eye channels are left out
    left_out: Mapping[str, str] = field(default_factory=dict)  # why other rows of that type are no channels
    day: int = 1  # a day's recordings share a whitener
    info: Any = None  # MNE's description of every row, if the file has one
    has_units: bool = True  # volts or teslas, as in MNE
    markers: Callable[[], list[Marker]] = list
    alignment: Mapping[str, Any] | None = None  # what became of its table's rows and of its events
    cautions: tuple[str, ...] = ()  # what anyone who reads a score from it should know
    is_waveform: bool = True  # a voltage or a field over time, and not spike counts or one value a trial
    has_time: bool = True  # without a time axis, a trial is one sample at 0 s, and the rate is 1

    def seconds_at(self, places: np.ndarray) -> np.ndarray | None:
        """Return when these places were recorded, if the recording says."""
        return places / self.rate


@dataclass(frozen=True, kw_only=True, eq=False)
class Continuous(Recording):
    signal: Any  # indexed as [rows, start:stop]
    samples: int
    first_sample: int = 0  # the number that a FIF file gives its first sample
    stretches: Sequence[Stretch] = ()
    records: Records | None = None  # where the file says how long its pauses were

    @property
    def gaps(self) -> list[tuple[int, int]]:
        return [gap for stretch in self.stretches for gap in gaps_of(*stretch)]

    @property
    def breaks(self) -> list[int]:
        """Its start, its end, and where recording was interrupted."""
        return sorted({0, self.samples, *(start for start, stop in self.gaps if 0 < start == stop < self.samples)})


@dataclass(frozen=True, kw_only=True, eq=False)
class Cut(Recording):
    read: Callable[[np.ndarray, np.ndarray, slice], np.ndarray]  # (epoch numbers, rows, samples)
    count: int
    times: np.ndarray
    onsets: np.ndarray | None = None  # when each epoch was recorded, in seconds
    recorded_rate: float | None = None  # at which their events' samples are counted, before any resampling
    before_rejection: tuple[np.ndarray, int] | None = None  # each epoch's number then, and how many there were
    metadata: Any = None  # the data frame of MNE epochs
    baseline: bool = False  # whether the file says that one was subtracted
    published: bool = False  # already scaled by its publisher, so it is taken as it is
    whitened_by: str | None = None
    unrecorded: Callable[[np.ndarray], np.ndarray] | None = None  # which of these epochs are nothing but NaN

    def seconds_at(self, places: np.ndarray) -> np.ndarray | None:
        return None if self.onsets is None else self.onsets[places]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trials:
    """The training or the test trials of one recording, in stored order."""

    recording: Recording
    split: Split
    places: np.ndarray  # as a marker's
    images: np.ndarray  # the image id of each trial
    concepts: np.ndarray
    quota: int | None = None  # the showings of each image to keep
    left_out: Mapping[str, int] = field(default_factory=dict)  # how many more there were, by reason

    def without(self, dropped: np.ndarray, reason: str) -> "Trials":
        kept = {name: getattr(self, name)[~dropped] for name in PER_TRIAL}
        return replace(
            self, **kept, left_out={**self.left_out, reason: self.left_out.get(reason, 0) + int(dropped.sum())}
        )


class Shown(NamedTuple):
    """A picture as a trial table gives it. Concept and split are empty where the table is silent."""

    name: str
    concept: str = ""
    split: str = ""


class Pictures(Protocol):
    def files(self, shown: Sequence[Shown]) -> Mapping[str, str]:
        """The path of each image id in use."""

    def labels(self, shown: Sequence[Shown]) -> Sequence[tuple[str, str, Split]]:
        """The image id, concept and split of each picture in use."""

    def naming(self, shown: Sequence[Shown]) -> object:
        """All that epochs depend on: what the pictures are called and numbered, not what they show."""


class Source(Protocol):
    """A data set in a folder. Only `recordings`, `shown` and `trials` may take time."""

    root: Path
    names_pictures: bool  # whether its trials say which pictures are in use, rather than its picture folder

    @property
    def subjects(self) -> list[str]: ...

    @property
    def unusable(self) -> Mapping[str, str]:
        """Subjects that are read only when asked for by name, and why."""

    @property
    def pictures(self) -> Pictures: ...

    def files(self, subject: str) -> Mapping[str, Path]:
        """Every file that the subject's epochs depend on, under a name that moving the data does not change."""

    def recordings(self, subject: str) -> Sequence[Recording]: ...

    def shown(self, subject: str) -> list[Shown]: ...

    def trials(self, subject: str) -> list[Trials]:
        """Those that have a picture in use."""
