"""The frequency bands, and their mother wavelet from PyWavelets."""

from dataclasses import dataclass

import numpy as np

# Starting centres in Hz: the middle of each classical band, and gamma within reach of 100 Hz files.
BANDS = {"delta": 2.5, "theta": 6.0, "alpha": 10.5, "beta": 21.5, "gamma": 40.0}
PAPER_BANDS = "paper"  # in place of a family: the authors' kernels exactly
STATIC_FILTERS = {"low": (0, 8), "mid": (8, 40), "high": (40, np.inf)}
# The authors' cos(6 t) under a Gaussian of sd 1 / 2.5, in PyWavelets' spelling.
PAPER_MORLET = f"cmor{2 / 2.5**2:.2f}-{6 / (2 * np.pi):.6f}"


@dataclass(frozen=True)
class Mother:
    """The real part of a wavelet on an even grid over -reach..reach, scaled to a peak gain of 1."""

    values: np.ndarray
    reach: float
    frequency: float  # of that peak, in cycles per unit


def mother_wavelet(family: str) -> Mother:
    import pywt

    values, positions = pywt.ContinuousWavelet(PAPER_MORLET if family == "morlet" else family).wavefun(length=8193)
    step, padded = positions[1] - positions[0], 1 << 20
    gain = np.abs(np.fft.rfft(values.real, padded)) * step
    return Mother(values.real / gain.max(), float(positions[-1]), float(gain.argmax() / (padded * step)))
