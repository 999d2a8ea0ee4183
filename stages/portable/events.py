"""The trials at a recording's events."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stages.datasets.trials import Continuous, Cut, Marker, Recording
from stages.dsp.epoching import nearby
from stages.errors import CaiaError
from stages.parallel import threaded, tracked
from stages.portable.chain import Chain, UnusableError

Outcome = np.ndarray | UnusableError
EPOCHS = 16  # read at a time


class Event(NamedTuple):
    number: int  # from 1
    marker: str
    onset: float | None  # seconds


def _outcome(make: Callable[..., np.ndarray], *arguments: Any) -> Outcome:
    try:
        return make(*arguments)
    except UnusableError as problem:
        return problem


def _from_epochs(recording: Cut, chain: Chain, places: np.ndarray) -> list[Outcome]:
    onset = -round(recording.times[0] * recording.rate)
    if onset + chain.first < 0 or onset + chain.stop > len(recording.times):
        raise CaiaError(
            f"{recording.path} covers {recording.times[0]:.4g} to {recording.times[-1]:.4g} s, but at its rate the "
            f"model needs {chain.first / chain.rate:.4g} to {(chain.stop - 1) / chain.rate:.4g} s. "
            "Cut longer epochs, or give it the continuous recording."
        )
    epochs = recording.read(places, chain.rows, slice(onset + chain.first, onset + chain.stop))
    return [_outcome(chain.trial, epoch) for epoch in epochs]


def _from_continuous(recording: Continuous, chain: Chain, places: np.ndarray) -> list[Outcome]:
    """The places lie close together, so their samples are read once."""
    breaks, (starts, stops) = recording.breaks, np.array(recording.gaps, int).reshape(-1, 2).T
    first = int(np.clip(places.min() + chain.first, 0, recording.samples - 1))
    span = recording.signal[chain.rows, first : int(np.clip(places.max() + chain.stop, first + 1, recording.samples))]

    def trial(place: int) -> np.ndarray:
        if ((starts < place + chain.core[1]) & (stops > place + chain.core[0]) & (starts < stops)).any():
            raise UnusableError("in a stretch marked bad")
        after = int(np.clip(np.searchsorted(breaks, place + chain.core[0], side="right"), 1, len(breaks) - 1))
        return chain.around(place, lambda a, b: span[:, a - first : b - first], *breaks[after - 1 : after + 1])

    return [_outcome(trial, place) for place in places.tolist()]


def trials_at(recording: Recording, chain: Chain, places: Sequence[int]) -> Iterator[Outcome]:
    every = np.array(places, int)
    if isinstance(recording, Continuous):
        read, blocks = partial(_from_continuous, recording, chain), [every[near] for near in nearby(every)]
    else:
        assert isinstance(recording, Cut)
        read, blocks = partial(_from_epochs, recording, chain), np.split(every, range(EPOCHS, len(every), EPOCHS))
    outcomes = itertools.chain.from_iterable(threaded(read, filter(len, blocks)))
    return tracked(recording.path.name, outcomes, len(places), "event")


def none_usable(recording: Recording, problems: Iterable[object]) -> CaiaError:
    listed = "; ".join(f"{reason}: {count}" for reason, count in Counter(map(str, problems)).items())
    return CaiaError(f"{recording.path} has no usable trial ({listed}). Check it, and that it is in volts or teslas.")


def events_of(recording: Recording, markers: Sequence[Marker]) -> list[Event]:
    def onset(place: int) -> float | None:
        if isinstance(recording, Cut):
            return None if recording.onsets is None else float(recording.onsets[place])
        return place / recording.rate

    return [Event(number, marker.code, onset(marker.place)) for number, marker in enumerate(markers, 1)]
