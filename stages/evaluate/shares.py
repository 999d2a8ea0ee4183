"""The interval and the test of a mean of credits from 0 to 1, such as an accuracy."""

from dataclasses import dataclass

import numpy as np
from scipy import special

TAIL = 0.025


def _dispersion(mean: float, variance: float) -> float:
    """Return the variance over that of a coin with the same mean, which is the most that it can be."""
    return min(1.0, variance / (mean * (1 - mean))) if 1e-9 < mean < 1 - 1e-9 else 0.0


@dataclass(frozen=True)
class Share:
    mean: float
    chance: float
    n: float  # the number of independent hits and misses that would be as precise

    @classmethod
    def of(cls, credits: np.ndarray, chance: float, chance_variance: float, dependence: float) -> "Share":
        """Find the effective n as Korn and Graubard do. `dependence` is the factor on the variance of the mean.

        A few queries can agree by luck, so the dispersion is never taken to be less than that of guessing.
        """
        mean = float(credits.mean())
        dispersion = max(_dispersion(mean, float(credits.var())), _dispersion(chance, chance_variance)) or 1.0
        return cls(mean, chance, round(len(credits) / dispersion / dependence, 9))

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, at 95%."""
        hits, misses = self.mean * self.n, (1 - self.mean) * self.n
        low = special.betaincinv(hits, misses + 1, TAIL) if hits > 0 else 0.0
        high = special.betaincinv(hits + 1, misses, 1 - TAIL) if misses > 0 else 1.0
        return float(low), float(high)

    @property
    def tail(self) -> float:
        """The one-sided p-value against chance. It is below TAIL exactly when the interval lies above chance."""
        hits, misses = self.mean * self.n, (1 - self.mean) * self.n
        return float(special.betainc(hits, misses + 1, min(1.0, self.chance))) if hits > 0 else 1.0
