"""Band-limited values between a signal's samples."""

import numpy as np
from scipy.sparse import csr_array

LOBES = 16  # of the Lanczos kernel, to either side


def interpolator(positions: np.ndarray, step: float, lowest: int, highest: int) -> tuple[int, csr_array]:
    """The first sample used, and the (samples, positions) weights that give the values at `positions`.

    These lie `step` samples apart, and frequencies that so few cannot hold are removed. Only the samples from `lowest`
    to `highest` exist.
    """
    width = max(1.0, step)
    reach = int(np.ceil(LOBES * width))
    samples = np.rint(positions).astype(int)[:, None] + np.arange(-reach, reach + 1)
    lags = (samples - positions[:, None]) / width
    used = (np.abs(lags) < LOBES) & (samples >= lowest) & (samples <= highest)
    weights = np.sinc(lags) * np.sinc(lags / LOBES) * used
    weights /= weights.sum(1, keepdims=True)  # or an amplifier's offset would leak through the baseline
    first = int(samples[used].min())
    return first, csr_array((weights[used], (samples[used] - first, np.nonzero(used)[0])))
