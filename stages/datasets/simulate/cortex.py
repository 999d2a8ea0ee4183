"""One subject's response to each picture, at the sensors."""

import numpy as np

from stages.datasets.simulate.head import Sensors, unit
from stages.datasets.simulate.retina import PLACES, PROPERTIES
from stages.datasets.simulate.settings import BAND_HZ

SECONDS = 0.5  # longer than the 0.2 s between pictures, so responses overlap
LATENCIES = np.array([0.075, 0.095, 0.11, 0.115, 0.11, 0.115, 0.125, 0.14])  # of each property's first peak
SNR_WINDOW = (0.05, 0.3)
COMMON_OVER_SPECIFIC = 2.0  # most of an evoked response is the same for every picture


def _waveforms(times: np.ndarray, latencies: np.ndarray, band: str | None) -> np.ndarray:
    """(properties, times): a peak, a slower trough and a late wave, or a burst in one band."""
    lag = times - latencies[:, None]

    def bump(delay: float, width: float) -> np.ndarray:
        return np.exp(-0.5 * ((lag - delay) / width) ** 2)

    if band is None:
        return bump(0, 0.015) - 0.8 * bump(0.06, 0.025) + 0.35 * bump(0.17, 0.045)
    return np.clip(times / 0.04, 0, 1) * bump(0.04, 0.06) * np.cos(2 * np.pi * BAND_HZ[band] * lag)


class Cortex:
    """A dipole for each property and place. All subjects share a plan, and each departs from it."""

    def __init__(
        self,
        sensors: Sensors,
        drives: np.ndarray,
        band: str | None,
        species: np.random.Generator,
        person: np.random.Generator,
    ) -> None:
        right, up = PLACES.T
        shape = (len(PROPERTIES), len(PLACES), 3)
        # Each half of the field maps to the opposite side and upside down, with the periphery deeper.
        depth = 0.72 - 0.15 * np.hypot(right, up)
        positions = depth[:, None] * unit(np.c_[-0.7 * right, -np.ones(len(up)), 0.15 - 0.4 * up])
        positions = (
            positions + species.normal(0, 0.04, shape) + person.normal(0, 0.02, shape) + person.normal(0, 0.02, 3)
        )
        moments = np.c_[right, np.full(len(up), -0.6), -1.5 * up] + species.normal(0, 0.4, shape)
        maps = sensors.maps(positions, unit(moments + person.normal(0, 0.3, shape)))

        times = np.arange(0, SECONDS, 1 / sensors.rate)
        self._waveforms = _waveforms(
            times, LATENCIES + person.normal(0, 0.008) + person.normal(0, 0.003, len(LATENCIES)), band
        )
        specific = np.einsum("ipl,plc->icp", drives, maps)
        common = maps.sum(1).T
        seen = self._waveforms[:, (times >= SNR_WINDOW[0]) & (times < SNR_WINDOW[1])]
        posterior = specific[:, sensors.posterior]
        power = np.einsum("icp,pq,icq->", posterior, seen @ seen.T, posterior)
        specific /= np.sqrt(power / (len(drives) * len(sensors.posterior) * seen.shape[1])) + 1e-12
        self._patterns = specific + COMMON_OVER_SPECIFIC * common / sensors.posterior_rms(common @ seen)

    def response(self, picture: int) -> np.ndarray:
        """(channels, times). Its picture-specific part has an RMS of 1 on the posterior channels."""
        return self._patterns[picture] @ self._waveforms
