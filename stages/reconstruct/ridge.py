"""Ridge regression from responses to any number of targets, which are read a block at a time.

regression = Regression(train_responses, train_pictures)
targets = Targets(array, rows)
fitted = regression.fit(targets, rescale=True)
predicted = regression.predict(new_responses, targets, fitted)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from stages.parallel import progress, threaded
from stages.reconstruct.solver import Design, Solver

BLOCK = 512  # items of the targets in memory at once
SKETCH = 1024  # columns on which alphas are compared
RESCALE_ROWS = 512  # held-out predictions that measure the shrinkage, to about 3%
STEPS_A_DECADE, DECADES = 4, 3  # the alphas tried, around the number of features


@dataclass(frozen=True)
class Targets:
    """`array` is (items, ...), from NumPy or Zarr. `rows` is the item of each training row; by default its own."""

    array: Any
    rows: np.ndarray | None = None

    @property
    def items(self) -> np.ndarray:
        return np.arange(self.array.shape[0]) if self.rows is None else self.rows

    @property
    def width(self) -> int:
        return prod(self.array.shape[1:])

    def blocks(self, title: str) -> Iterator[tuple[slice, np.ndarray]]:
        def read(start: int) -> tuple[slice, np.ndarray]:
            part = slice(start, start + BLOCK)
            return part, np.array(self.array[part], np.float32).reshape(-1, self.width)

        with progress(title, self.array.shape[0], "picture") as bar:
            for part, block in threaded(read, range(0, self.array.shape[0], BLOCK), 1):
                yield part, block
                bar.update(len(block))

    def summary(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's mean and standard deviation over the training rows, and a sketch of those rows.

        The sketch adds up columns with random signs, which keeps squared errors in expectation.
        """
        share = np.bincount(self.items, minlength=self.array.shape[0]).astype(np.float32) / len(self.items)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), self.width)
        origin = np.array(self.array[int(self.items[0])], np.float32).ravel()  # makes a constant column exactly 0
        mean, square = np.zeros((2, self.width))
        sketch = np.zeros((len(share), min(self.width, SKETCH)), np.float32)
        for part, block in self.blocks("reading targets"):
            block -= origin
            mean += share[part] @ block
            block *= signs
            for start in range(0, self.width, SKETCH):
                columns = block[:, start : start + SKETCH]
                sketch[part, : columns.shape[1]] += columns
            square += share[part] @ np.square(block, out=block)
        rows = sketch[self.items]
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return (origin + mean).astype(np.float32), spread.astype(np.float32), rows - rows.mean(0)

    def weighted(self, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """`weights` (any, training rows) times the centred targets."""
        count = len(self.items)
        fold = sparse.csr_array((np.ones(count), (self.items, np.arange(count))), (self.array.shape[0], count))
        by_item, total = (fold @ weights.T).T.astype(np.float32), np.zeros((len(weights), self.width), np.float32)
        for part, block in self.blocks("predicting"):
            block -= mean
            total += by_item[:, part] @ block
        return total


@dataclass(frozen=True)
class Fitted:
    """All that a fit adds to the training data. The arrays have one value for each target column."""

    alpha: float
    mean: np.ndarray
    scale: np.ndarray  # undoes the shrinkage of the predictions, or is 1
    variance: float = 0  # of the targets, summed
    explained: float | None = None  # the share of it that held-out training pictures get right, before any rescaling


class Regression:
    """Features are z-scored with the training rows' statistics, and constant ones are ignored."""

    def __init__(self, responses: np.ndarray, pictures: np.ndarray, emphasis: np.ndarray | None = None) -> None:
        """`pictures` names the picture of each row. Rows of one picture are always held out together."""
        self.design = Design(responses, pictures, emphasis)
        self._last: Solver | None = None

    def solver(self, alpha: float) -> Solver:
        if self._last is None or self._last.alpha != alpha:
            self._last = None  # frees its memory first
            self._last = Solver(self.design, alpha)
        return self._last

    def _error(self, alpha: float, targets: np.ndarray, wanted: np.ndarray) -> float:
        return float(np.square(self.solver(alpha).held_out(targets) - wanted).sum(dtype=np.float64))

    def best_alpha(self, targets: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
        """Alpha and its held-out error. Walks downhill in shrinking strides: a few Cholesky factors, not an eigh."""

        def alpha(step: int) -> float:
            return self.design.x.shape[1] * 10 ** (step / STEPS_A_DECADE)

        @cache
        def error(step: int) -> float:
            bar.update()
            return self._error(alpha(step), targets, wanted) if abs(step) <= STEPS_A_DECADE * DECADES else np.inf

        with progress("choosing alpha", 7, "alpha") as bar:
            best = 0
            for stride in (4, 2, 1):
                while (
                    step := next((s for s in (best + stride, best - stride) if error(s) < error(best)), None)
                ) is not None:
                    best = step
            return alpha(best), error(best)

    def fit(
        self, targets: Targets, alpha: float | None = None, rescale: bool = False, yardstick: Targets | None = None
    ) -> Fitted:
        """Without `alpha`, it is the one that best predicts held-out training pictures: their `yardstick`, if given.

        `rescale` gives predictions the targets' spread, judging the shrinkage by held-out training pictures.
        """
        mean, spread, sketch = targets.summary()
        wanted, explained = sketch if yardstick is None else yardstick.summary()[2], None
        if alpha is None:
            alpha, error = self.best_alpha(sketch, wanted)
        else:
            error = self._error(alpha, sketch, wanted)
        if total := float(np.square(wanted).sum(dtype=np.float64)):
            explained = 1 - error / total
        scale = np.ones_like(mean)
        if rescale:
            rows = np.random.default_rng(0).permutation(len(sketch))[:RESCALE_ROWS]
            shrunk = targets.weighted(self.solver(alpha).held_out_weights(rows), mean).std(0)
            np.divide(spread, shrunk, out=scale, where=shrunk > 0)
        return Fitted(alpha, mean, scale, float(np.square(spread).sum(dtype=np.float64)), explained)

    def predict(self, responses: np.ndarray, targets: Targets, fitted: Fitted) -> np.ndarray:
        """(responses, *target shape), float32. No row depends on another."""
        predicted = targets.weighted(self.solver(fitted.alpha).weights(responses), fitted.mean)
        predicted *= fitted.scale
        predicted += fitted.mean
        return predicted.reshape(len(responses), *targets.array.shape[1:])
