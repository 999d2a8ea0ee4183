"""Correlations between rows, and two-way identification from them."""

import numpy as np

BLANK = 1e-6  # a standard deviation that is only rounding
BLOCK_VALUES = 1 << 22


def correlations(redrawn: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Pearson's r of every row of one with every row of the other. A constant row correlates 0 with all."""
    width = seen.shape[1]
    means = [rows.mean(1, np.float64, keepdims=True).astype(np.float32) for rows in (redrawn, seen)]
    products, squares = np.zeros((len(redrawn), len(seen))), [np.zeros(len(redrawn)), np.zeros(len(seen))]
    step = min(4096, BLOCK_VALUES // len(redrawn))  # short float32 sums, added up in float64
    for start in range(0, width, step):
        blocks = [rows[:, start : start + step] - mean for rows, mean in zip((redrawn, seen), means, strict=True)]
        products += blocks[0] @ blocks[1].T
        for total, block in zip(squares, blocks, strict=True):
            total += np.vecdot(block, block)
    lengths = [np.sqrt(np.where(total > width * BLANK**2, total, np.inf)) for total in squares]
    return (products / np.outer(*lengths)).clip(-1, 1)


def two_way(r: np.ndarray, wrong: np.ndarray | None = None) -> np.ndarray:
    """For each row, the share of wrong pictures that correlate strictly less than the right one, on the diagonal.

    By default all others are `wrong`. A blank reconstruction prefers no picture, and earns chance.
    """
    wrong = ~np.eye(len(r), dtype=bool) if wrong is None else wrong
    beaten = ((r < r.diagonal()[:, None]) & wrong).sum(1) / wrong.sum(1).clip(1)
    return np.where(r.any(1) & wrong.any(1), beaten, 0.5)
