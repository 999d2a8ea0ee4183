"""The trials at a recording's events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stages.datasets.trials import Continuous, Cut, Marker, Recording
from stages.errors import CaiaError
from stages.parallel import progress
from stages.portable.chain import Chain, UnusableError


class Event(NamedTuple):
    number: int  # from 1
    marker: str
    onset: float | None  # seconds


def _from_epochs(recording: Cut, chain: Chain, place: int) -> np.ndarray:
    onset = -round(recording.times[0] * recording.rate)
    if onset + chain.first < 0 or onset + chain.stop > len(recording.times):
        raise CaiaError(
            f"{recording.path} covers {recording.times[0]:.4g} to {recording.times[-1]:.4g} s, but at its rate the "
            f"model needs {chain.first / chain.rate:.4g} to {(chain.stop - 1) / chain.rate:.4g} s. "
            "Cut longer epochs, or give it the continuous recording."
        )
    return chain.trial(recording.read(np.array([place]), chain.rows, slice(onset + chain.first, onset + chain.stop))[0])


def trials_at(recording: Recording, chain: Chain, places: Sequence[int]) -> Iterator[np.ndarray | UnusableError]:
    if isinstance(recording, Continuous):
        breaks, (starts, stops) = recording.breaks, np.array(recording.gaps, int).reshape(-1, 2).T

    def trial(place: int) -> np.ndarray:
        if not isinstance(recording, Continuous):
            assert isinstance(recording, Cut)
            return _from_epochs(recording, chain, place)
        if ((starts < place + chain.core[1]) & (stops > place + chain.core[0]) & (starts < stops)).any():
            raise UnusableError("in a stretch marked bad")
        after = int(np.clip(np.searchsorted(breaks, place + chain.core[0], side="right"), 1, len(breaks) - 1))
        return chain.around(place, lambda a, b: recording.signal[chain.rows, a:b], *breaks[after - 1 : after + 1])

    with progress(recording.path.name, len(places), "event") as bar:
        for place in places:
            try:
                yield trial(place)
            except UnusableError as problem:
                yield problem
            bar.update()


def none_usable(recording: Recording, problems: Iterable[object]) -> CaiaError:
    listed = "; ".join(f"{reason}: {count}" for reason, count in Counter(map(str, problems)).items())
    return CaiaError(f"{recording.path} has no usable trial ({listed}). Check it, and that it is in volts or teslas.")


def events_of(recording: Recording, markers: Sequence[Marker]) -> list[Event]:
    def onset(place: int) -> float | None:
        if isinstance(recording, Cut):
            return None if recording.onsets is None else float(recording.onsets[place])
        return place / recording.rate

    return [Event(number, marker.code, onset(marker.place)) for number, marker in enumerate(markers, 1)]
