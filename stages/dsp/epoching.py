"""Cuts, baseline-corrects and resamples epochs with one matrix product."""

from dataclasses import dataclass
from functools import cache

import numpy as np

BASELINE_SECONDS = 0.2
IMPULSES = 512  # resampled at a time, which bounds memory at high rates
SPAN_PER_BLOCK = 8192  # samples; keeps a block of trials small however far apart they are


def stretches(span: np.ndarray, starts: np.ndarray, length: int, centre: bool) -> np.ndarray:
    """(starts, rows, length) in float32, from a (rows, samples) array.

    Removing the amplifier's offset first keeps float32 precise, where a baseline will cancel it anyway.
    """
    offset = span[:, :1] if centre else 0
    values = np.subtract(span, offset, out=np.empty(span.shape, np.float32), casting="same_kind")
    return np.stack([values[:, start : start + length] for start in starts])


@dataclass(frozen=True)
class Epocher:
    """Baseline correction and resampling are both linear, so one matrix does the two."""

    first: int  # the epoch's first recorded sample, counted from the onset
    matrix: np.ndarray  # (recorded samples, resampled samples)
    times: np.ndarray  # seconds, one per resampled sample

    def keeping(self, samples: np.ndarray) -> "Epocher":
        return Epocher(self.first, np.ascontiguousarray(self.matrix[:, samples]), self.times[samples])

    def apply(self, epochs: np.ndarray) -> np.ndarray:
        return (epochs.reshape(-1, len(self.matrix)) @ self.matrix).reshape(*epochs.shape[:2], -1)


def recorded_samples(rate: float, new_rate: float, start: float, stop: float) -> tuple[int, int]:
    """An epoch's first sample, counted from the onset, and how many it has."""
    first = round(round(start * new_rate) / new_rate * rate)
    return first, round(stop * rate) - first + 1


def resample(signals: np.ndarray, ratio: float) -> np.ndarray:
    """Fourier resampling of rows, as in `mne.Epochs.resample`, whose imports take longer than a small job."""
    length = signals.shape[1]
    padded = 1 << (length + 2 * min(length // 8, 100) - 1).bit_length()
    before, resampled = (padded - length) // 2, max(1, round(ratio * padded))
    spectrum = np.fft.rfft(np.pad(signals, ((0, 0), (before, padded - length - before)), "edge"))
    if (shorter := min(padded, resampled)) % 2 == 0:  # that length's highest frequency stands for both of its signs
        spectrum[:, shorter // 2] *= 2 if resampled < padded else 0.5
    kept = slice(round(ratio * before), round(ratio * before) + max(1, round(ratio * length)))
    return np.fft.irfft(spectrum, resampled)[:, kept] * (resampled / padded)


@cache
def epocher(rate: float, new_rate: float, start: float, stop: float, baseline: bool = True) -> Epocher:
    """What `mne.Epochs(tmin=start, tmax=stop, baseline=(-0.2, 0)).resample(new_rate)` does.

    It starts on the new rate's grid, so that recordings at different rates get the same times.
    """
    on_grid = round(start * new_rate)
    first, length = recorded_samples(rate, new_rate, start, stop)
    if new_rate == rate:
        matrix = np.eye(length)
    else:
        impulses = (np.eye(min(IMPULSES, length - at), length, at) for at in range(0, length, IMPULSES))
        matrix = np.vstack([resample(block, new_rate / rate) for block in impulses])
    if baseline and first < 0:
        before = matrix[max(0, -first - round(BASELINE_SECONDS * rate)) : 1 - first]
        before -= matrix.sum(axis=0) / len(before)
    return Epocher(first, matrix.astype(np.float32), (on_grid + np.arange(matrix.shape[1])) / new_rate)


def nearby(onsets: np.ndarray) -> list[np.ndarray]:
    """Positions in `onsets`, in blocks that lie close together."""
    return np.split(np.arange(len(onsets)), np.flatnonzero(np.diff(onsets // SPAN_PER_BLOCK)) + 1)
