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


def require_power(blocks: np.ndarray, rounds: int, alpha: float) -> None:
    """`blocks` has a number for each picture, which is ranked among those with the same."""
    if rounds * special.gammaln(np.bincount(blocks) + 1).sum() < math.log(ENOUGH / alpha):
        apart = f" in {len(set(blocks))} blocks" if blocks.any() else ""
        raise CaiaError(f"{len(blocks)} test pictures{apart} are too few: even a perfect score could be chance.")


def against_chance(matrices: Sequence[np.ndarray], alpha: float, blocks: np.ndarray | None = None) -> dict[str, Any]:
    """A one-sided permutation test of two-way accuracy, which stops early as Besag and Clifford's does.

    It is exact even for a model that favours some candidates, where a binomial test is not. With `blocks`, pictures
    are ranked and relabelled inside their own.
    """
    rounds, blocks = len(matrices), np.zeros(len(matrices[0]), int) if blocks is None else blocks
    require_power(blocks, rounds, alpha)
    members = [np.flatnonzero(blocks == block) for block in np.flatnonzero(np.bincount(blocks) > 1)]
    parts = [scores[np.ix_(own, own)] for scores in matrices for own in members]
    queries, random, drawn, as_good = sum(map(len, parts)), np.random.default_rng(0), 0, 0
    beaten = [(stats.rankdata(part, axis=1) - 1) / (len(part) - 1) for part in parts]
    found = float(sum(each.trace() for each in beaten) / queries)

    def relabelled(each: np.ndarray) -> np.ndarray:
        order = np.tile(np.arange(len(each)), (BATCH, 1))
        return each[order, random.permuted(order, axis=1)].sum(1)

    while as_good < ENOUGH and drawn < ENOUGH / alpha:
        null = np.sum([relabelled(each) for each in beaten], axis=0) / queries
        drawn, as_good = drawn + BATCH, as_good + int((null >= found - 1e-9).sum())
    return {
        "n_candidates": max(map(len, parts)),
        "n_queries": queries,
        "top1": float(sum(Ranks.of(part).top(1).sum() for part in parts) / queries),
        "top1_chance": len(parts) / queries,
        "way2": found,
        "p": (as_good + 1) / (drawn + 1),
        "alpha": alpha,
        "above_chance": as_good < ENOUGH,
        "detects": min(1.0, float(0.5 - special.ndtri(alpha) * null.std())),
    }


def in_words(figures: dict[str, Any]) -> str:
    return "2-way {way2:.1%} (chance 50%, p = {p:.2g}; fails from about {detects:.0%})".format(**figures)
