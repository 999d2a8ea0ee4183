"""Chooses the usable columns and fills their gaps, from the training rows alone."""

from dataclasses import dataclass

import numpy as np

from stages.errors import CaiaError

MOST_MISSING = 0.1  # the share of a column's training values that may be filled in


@dataclass(frozen=True)
class Columns:
    kept: np.ndarray
    mean: np.ndarray  # of the kept ones, after scaling
    scale: float

    def applied(self, responses: np.ndarray) -> np.ndarray:
        rows = responses.take(self.kept, axis=1).astype(np.float32, copy=False)
        rows *= np.float32(self.scale)
        np.copyto(rows, self.mean, where=~np.isfinite(rows))
        return rows


def choose_columns(train: np.ndarray, scale: float) -> tuple[Columns, dict[str, int]]:
    """With the number dropped for each reason."""
    known = np.isfinite(train)
    count = known.sum(0)
    missing = count < (1 - MOST_MISSING) * len(train)
    constant = ~missing & (train.min(0, where=known, initial=np.inf) == train.max(0, where=known, initial=-np.inf))
    kept, dropped = (
        np.flatnonzero(~missing & ~constant),
        {"missing": int(missing.sum()), "constant": int(constant.sum())},
    )
    if not len(kept):
        raise CaiaError(
            f"No column of the training responses is usable: {dropped['missing']:,} are NaN or infinite in over "
            f"{MOST_MISSING:.0%} of the rows, and {dropped['constant']:,} never change. Check the source."
        )
    mean = train.sum(0, np.float64, where=known)[kept] / count[kept] * scale
    return Columns(kept, mean.astype(np.float32), scale), dropped
