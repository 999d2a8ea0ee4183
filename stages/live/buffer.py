"""The latest samples of a stream, in fixed memory. A sample keeps its number from the stream's start."""

from bisect import bisect_right

import numpy as np

STEADYING_SECONDS = 0.25


class Buffer:
    def __init__(self, rows: int, capacity: int, rate: float, jitter: float) -> None:
        self._samples, self._stamps = np.zeros((capacity, rows)), np.full(capacity, np.inf)
        self._rate, self._tolerance = rate, jitter + 0.5 / rate
        self._starts = [0]  # of the unbroken stretches
        self.end = 0
        self.newest = -np.inf  # the last sample's time

    @property
    def oldest(self) -> int:
        return max(0, self.end - len(self._stamps))

    def add(self, samples: np.ndarray, stamps: np.ndarray) -> list[tuple[float, float]]:
        """samples: (time, rows). Returns the start and the length of each gap, in seconds."""
        before = np.concatenate([[self.newest if self.end else stamps[0] - 1 / self._rate], stamps[:-1]])
        jumps = stamps - before - 1 / self._rate
        gaps = np.flatnonzero(np.abs(jumps) > self._tolerance)
        places = np.arange(self.end, self.end + len(stamps)) % len(self._stamps)
        self._samples[places], self._stamps[places] = samples, stamps
        self._starts += (self.end + gaps).tolist()
        self.end, self.newest = self.end + len(stamps), float(stamps[-1])
        del self._starts[: max(0, bisect_right(self._starts, self.oldest) - 1)]
        return list(zip(before[gaps].tolist(), jumps[gaps].tolist(), strict=True))

    def stretch(self, place: int) -> tuple[int, int | None]:
        """Where the unbroken stretch around a sample starts, and where it stops, if it has."""
        after = max(1, bisect_right(self._starts, place))
        return self._starts[after - 1], self._starts[after] if after < len(self._starts) else None

    def is_forgotten(self, stamp: float) -> bool:
        return self.oldest > 0 and stamp < self._stamps[self.oldest % len(self._stamps)]

    def locate(self, stamp: float) -> int | None:
        """The sample at a time, or None if there was none. Its neighbours' times even out the jitter of its own."""
        distances = np.abs(self._stamps - stamp)
        if distances[slot := int(distances.argmin())] > self._tolerance + 0.5 / self._rate:
            return None
        nearest, reach = self.oldest + (slot - self.oldest) % len(distances), round(STEADYING_SECONDS * self._rate)
        start, stop = self.stretch(nearest)
        near = np.arange(max(start, self.oldest, nearest - reach), min(stop or self.end, nearest + reach))
        return round(np.median(near - (self._stamps.take(near, mode="wrap") - stamp) * self._rate))

    def read(self, start: int, stop: int) -> np.ndarray:
        """(rows, time)."""
        return self._samples[np.arange(start, stop) % len(self._stamps)].T
