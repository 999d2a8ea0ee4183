"""Matches markers to samples as both come in, and ranks each event once its last sample is there."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from stages.datasets.catalogue import file_name
from stages.live.buffer import Buffer
from stages.portable.chain import Chain, UnusableError
from stages.portable.events import Event
from stages.portable.ranking import Evidence, Ranker, Ranking

Line = dict[str, Any]

MARKERS_KEPT = 2000  # whose evidence is remembered
LATEST_MARKER = 30.0  # seconds for which samples are kept
LATE = 0.1  # seconds after the last sample that an event needs
FARTHEST_AHEAD = 600.0  # seconds; more than a stream's own buffer holds
MOST_WAITING = 10_000
CHUNK = 1024  # the most samples that may be added at a time


def _spelt(name: str) -> str:
    return name.strip().replace("\\", "/").casefold()


def _names_of(pictures: Sequence[str]) -> dict[str, str]:
    """Return the picture that each path or file name can only mean. A bare word or number may be a category's."""
    meant = defaultdict(list)
    for picture in pictures:
        for name in {_spelt(picture), file_name(_spelt(picture))}:
            meant[name].append(picture)
    return {name: found[0] for name, found in meant.items() if len(found) == 1}


@dataclass(order=True)
class _Waiting:
    stamp: float
    event: Event
    place: int | None = field(default=None, compare=False)


class Session:
    def __init__(self, ranker: Ranker, repetitions: int | Literal["auto"] | None, top: int, jitter: float) -> None:
        self._ranker, self._evidence = ranker, Evidence(None if repetitions == "auto" else repetitions, MARKERS_KEPT)
        self._names = _names_of(ranker.pictures) if repetitions == "auto" else None
        self._top, self._jitter = top, jitter
        self._waiting: list[_Waiting] = []
        self._events = 0

    def start_signal(self, chain: Chain) -> None:
        """Evidence and waiting markers outlast a signal stream."""
        capacity = chain.stop - chain.first + round(LATEST_MARKER * chain.rate) + CHUNK
        self._chain, self._buffer = chain, Buffer(len(chain.rows), capacity, chain.rate, self._jitter)
        for waiting in self._waiting:
            waiting.place = None

    def add_samples(self, samples: np.ndarray, stamps: np.ndarray) -> list[Line]:
        """samples: (time, every row of the stream)."""
        gaps = self._buffer.add(samples[:, self._chain.rows], stamps)
        return [{"type": "gap", "onset": onset, "seconds": seconds} for onset, seconds in gaps]

    def add_marker(self, marker: str, stamp: float) -> list[Line]:
        self._events += 1
        heapq.heappush(self._waiting, _Waiting(stamp, Event(self._events, marker, stamp)))
        late = self._buffer.newest - stamp - self._chain.stop / self._chain.rate
        return [{"type": "late", "event": self._events, "marker": marker, "seconds": late}] if late > LATE else []

    def _trial(self, waiting: _Waiting, final: bool) -> np.ndarray | None:
        """None while its samples are still to come."""
        chain, buffer = self._chain, self._buffer
        if waiting.place is None:
            if not final and buffer.newest < waiting.stamp + max(0, chain.core[1]) / chain.rate / 2:
                if len(self._waiting) > MOST_WAITING or (buffer.end and waiting.stamp > buffer.newest + FARTHEST_AHEAD):
                    raise UnusableError("far ahead of the signal, which has stopped or is on another clock")
                return None
            waiting.place = buffer.locate(waiting.stamp)
        if waiting.place is None and not buffer.is_forgotten(waiting.stamp):
            raise UnusableError("there was no signal at that time")
        start, stop = buffer.stretch(waiting.place or 0)
        if waiting.place is None or max(start, waiting.place + chain.first) < buffer.oldest:
            raise UnusableError(f"its marker came over {LATEST_MARKER:g} s late")
        if not final and stop is None and buffer.end < waiting.place + chain.stop:
            return None
        return chain.around(waiting.place, buffer.read, start, stop or buffer.end)

    def end_signal(self) -> Iterator[Line]:
        """The events that this signal has reached. Later markers wait for the next one."""
        return self.finished(final=True, until=self._buffer.newest)

    def finished(self, final: bool = False, until: float = np.inf) -> Iterator[Line]:
        """The events that are complete. If `final`, no more samples will come."""
        while self._waiting and self._waiting[0].stamp <= until:
            event = self._waiting[0].event
            try:
                if (trial := self._trial(self._waiting[0], final)) is None:
                    return
                picture = event.marker if self._names is None else self._names.get(_spelt(event.marker))
                evidence = (trial, 1) if picture is None else self._evidence.add(picture, trial)
                ranking = self._ranker.rank(event, *evidence, self._top)
            except UnusableError as problem:
                ranking = Ranking(*event, problem=str(problem))
            heapq.heappop(self._waiting)
            yield {"type": "skipped" if ranking.problem else "ranking", **ranking.as_json()}
