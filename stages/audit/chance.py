"""Whether the diagonals of score matrices beat chance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from stages.errors import CaiaError
from stages.model.ranks import Ranks

ENOUGH = 10  # relabellings that score as well as the real one, after which more cannot change the verdict
BATCH = 1000


def require_power(pictures: int, rounds: int, alpha: float) -> None:
    if rounds * math.lgamma(pictures + 1) < math.log(ENOUGH / alpha):
        raise CaiaError(f"{pictures} test pictures are too few: even a perfect score could be chance.")


def against_chance(matrices: Sequence[np.ndarray], alpha: float) -> dict[str, Any]:
    """A one-sided permutation test of two-way accuracy, which stops early as Besag and Clifford's does.

    It is exact even for a model that favours some candidates, where a binomial test is not.
    """
    rounds, size = len(matrices), len(matrices[0])
    require_power(size, rounds, alpha)
    top1 = float(np.mean([Ranks.of(scores).top(1) for scores in matrices]))
    beaten = (stats.rankdata(matrices, axis=2) - 1) / (size - 1)
    found = float(beaten.diagonal(axis1=1, axis2=2).mean())
    random, order, drawn, as_good = np.random.default_rng(0), np.tile(np.arange(size), (BATCH, 1)), 0, 0
    while as_good < ENOUGH and drawn < ENOUGH / alpha:
        null = np.mean([each[order, random.permuted(order, axis=1)] for each in beaten], axis=(0, 2))
        drawn, as_good = drawn + BATCH, as_good + int((null >= found - 1e-9).sum())
    return {
        "n_candidates": size,
        "n_queries": rounds * size,
        "top1": top1,
        "top1_chance": 1 / size,
        "way2": found,
        "p": (as_good + 1) / (drawn + 1),
        "alpha": alpha,
        "above_chance": as_good < ENOUGH,
        "detects": min(1.0, float(0.5 - special.ndtri(alpha) * null.std())),
    }


def in_words(figures: dict[str, Any]) -> str:
    return "2-way {way2:.1%} (chance 50%, p = {p:.2g}; fails from about {detects:.0%})".format(**figures)
