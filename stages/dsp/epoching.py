"""Cuts, baseline-corrects and resamples epochs with one matrix product."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

BASELINE_SECONDS = 0.2
SPAN_PER_BLOCK = 8192  # samples; keeps a block of trials small however far apart they are


@dataclass(frozen=True)
class Epocher:
    """Baseline correction and resampling are both linear, so one matrix does the two."""

    first: int  # the epoch's first recorded sample, counted from the onset
    matrix: np.ndarray  # (recorded samples, resampled samples)
    times: np.ndarray  # seconds, one per resampled sample

    def fits(self, onsets: np.ndarray, samples: int) -> np.ndarray:
        return (onsets + self.first >= 0) & (onsets + self.first + len(self.matrix) <= samples)

    def keeping(self, samples: np.ndarray) -> "Epocher":
        return Epocher(self.first, np.ascontiguousarray(self.matrix[:, samples]), self.times[samples])

    def cut(self, signal: Any, onsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(trials, rows, times) in float32, from a (channels, samples) array and nearby ascending onsets."""
        length = len(self.matrix)
        span = signal[rows, onsets[0] + self.first : onsets[-1] + self.first + length]
        # Removing the amplifier's offset first keeps float32 precise; the baseline cancels it anyway.
        centred = np.subtract(span, span[:, :1], out=np.empty(span.shape, np.float32), casting="same_kind")
        epochs = np.stack([centred[:, start : start + length] for start in onsets - onsets[0]])
        return (epochs.reshape(-1, length) @ self.matrix).reshape(len(onsets), len(rows), -1)


@cache
def epocher(rate: float, new_rate: float, start: float, stop: float) -> Epocher:
    """What `mne.Epochs(tmin=start, tmax=stop, baseline=(-0.2, 0)).resample(new_rate)` does."""
    from mne.filter import resample

    first = round(start * rate)
    matrix = np.eye(round(stop * rate) - first + 1)
    if new_rate != rate:
        matrix = resample(matrix, new_rate, rate, npad="auto", pad="edge", verbose="error")
    baseline = slice(-first - round(BASELINE_SECONDS * rate), 1 - first)
    matrix[baseline] -= matrix.sum(axis=0) / (baseline.stop - baseline.start)
    return Epocher(first, matrix.astype(np.float32), first / rate + np.arange(matrix.shape[1]) / new_rate)


def nearby(onsets: np.ndarray) -> list[np.ndarray]:
    """Positions in `onsets`, in blocks that `Epocher.cut` can take."""
    return np.split(np.arange(len(onsets)), np.flatnonzero(np.diff(onsets // SPAN_PER_BLOCK)) + 1)
