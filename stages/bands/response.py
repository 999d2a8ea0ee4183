"""Measures what a band's taps really pass at the data's rate."""

from dataclasses import dataclass

import numpy as np

from stages.model.wavelets import BANDS

STEP_HZ = 0.01


@dataclass(frozen=True)
class Response:
    frequencies: np.ndarray
    gain: np.ndarray
    peak_hz: float
    low_hz: float  # the half-power edges; 0 or the Nyquist frequency where the gain does not fall that far
    high_hz: float


def measure(taps: np.ndarray, rate: float) -> Response:
    points = 2 * round(rate / STEP_HZ / 2)
    frequencies, gain = np.fft.rfftfreq(points, 1 / rate).round(6), np.abs(np.fft.rfft(taps, points))
    peak = int(gain.argmax())
    weak = np.flatnonzero(gain < gain[peak] / np.sqrt(2))
    low, high = weak[weak < peak].max(initial=-1) + 1, weak[weak > peak].min(initial=len(gain)) - 1
    return Response(frequencies, gain, *frequencies[[peak, low, high]].tolist())


def unresolved_from(peaks: list[float], resolution_hz: float) -> list[list[str]]:
    """For each band, the others closer than a window can tell apart, either as named or as learned."""
    named = np.array(list(BANDS.values()))
    gaps = np.minimum(np.abs(named[:, None] - named), np.abs(np.array(peaks)[:, None] - peaks))
    return [
        [other for other, gap in zip(BANDS, row, strict=True) if other != name and gap < resolution_hz]
        for name, row in zip(BANDS, gaps, strict=True)
    ]
