"""Turns scores into probabilities: a softmax whose sharpness was fitted on validation trials.

Validation pictures are shown only a few times. Beyond that, a score is taken to be a part that the pictures predict,
a part that repeats although the features miss it, and noise whose variance falls as 1 / n.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveInt, model_validator

SIZES = (2, 5, 10, 20, 50, 100, 200, 500)
FEWEST_DRAWS = 2000  # of a query with its wrong candidates, for each fit
MOST_REPETITIONS = 256
MOST_PREDICTED = 0.8  # of what repeats: the features always miss some
SHARPEST = 30  # per standard deviation of the scores


class Calibration(BaseModel, frozen=True):
    pictures: int
    repetitions: list[PositiveInt]
    sizes: list[PositiveInt]
    sharpness: list[list[NonNegativeFloat]]  # by repetitions, then by size of gallery

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if np.shape(self.sharpness) != (len(self.repetitions), len(self.sizes)) or not self.sizes:
            raise ValueError("sharpness needs a row for each count of repetitions, and a column for each size")
        return self

    def covers(self, repetitions: int, size: int) -> bool:
        return repetitions <= self.repetitions[-1] and size <= self.sizes[-1]

    def sharpness_at(self, repetitions: int, size: int) -> float:
        """Past the end of the table it stays as it is there."""
        at_size = [np.interp(np.log(size), np.log(self.sizes), row) for row in self.sharpness]
        return float(np.interp(np.log(repetitions), np.log(self.repetitions), at_size))


def _wrong(scores: np.ndarray) -> np.ndarray:
    return scores[np.eye(len(scores), scores.shape[1]) == 0].reshape(len(scores), -1)


def _draws(matrices: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Rows of the right score and then `size` - 1 wrong ones."""
    random, rows = np.random.default_rng(0), []
    for scores in matrices:
        wrong = _wrong(scores)
        for _ in range(math.ceil(FEWEST_DRAWS / sum(map(len, matrices)))):
            rows.append(np.column_stack([scores.diagonal(), random.permuted(wrong, axis=1)[:, : size - 1]]))
    return np.concatenate(rows).astype(float)


def _fitted(draws: np.ndarray, queries: int) -> float:
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    # As in Platt scaling, even a faultless validation leaves room for one mistake.
    doubt = 1 / (queries + 2)
    target = (1 - doubt) * draws[:, 0].mean() + doubt * draws[:, 1:].mean()
    limit = SHARPEST / max(draws.std(), 1e-6)

    def loss(sharpness: float) -> float:
        return logsumexp(sharpness * draws, axis=1).mean() - sharpness * target

    return float(minimize_scalar(loss, bounds=(0, limit), options={"xatol": limit * 1e-4}).x)


def _wrong_centred(scores: np.ndarray) -> np.ndarray:
    wrong = _wrong(scores)
    return wrong - wrong.mean(1, keepdims=True)


def _repeating_share(scores: Mapping[int, Sequence[np.ndarray]]) -> float | None:
    """Estimate the share of a single trial's score variance that repeats, from groups that share no trial."""
    count = max((count for count, groups in scores.items() if len(groups) > 1), default=0)
    if not count:
        return None
    first, second = map(_wrong_centred, scores[count][:2])
    correlation = (first * second).mean() / max(first.std() * second.std(), 1e-24)
    # Noise can make it seem that nothing repeats, which would promise gains without end.
    repeats = float(np.clip(correlation, len(first) ** -0.5 / 2, 1))
    return repeats / (count - (count - 1) * repeats)


def _predicted_share(scores: np.ndarray) -> float:
    """Estimate the share of the wrong scores' variance that the two pictures alone explain.

    Picture i's response fits picture j as well as j's fits i, but for noise and for what the features miss.
    """
    square = scores[:, : len(scores)]
    lopsided = square - square.T
    lopsided = lopsided - lopsided.mean(0) - lopsided.mean(1, keepdims=True)
    return max(0.0, float(1 - _wrong(lopsided).var() / 2 / max(_wrong_centred(square).var(), 1e-24)))


def _sharpening(single: float, predicted: float, measured: int, count: int) -> float:
    """Return the factor on the sharpness from the `measured` number of repetitions to `count`.

    The sharpness is the right answer's lead over the variance that the pictures leave unexplained.
    """
    before, after = (n * single / (1 + (n - 1) * single) for n in (measured, count))  # Spearman and Brown
    predicted = min(predicted, MOST_PREDICTED * before)
    return math.sqrt(after / before) * (1 - predicted) / (1 - predicted * after / before)


def calibrate(scores: Mapping[int, Sequence[np.ndarray]]) -> Calibration:
    """For each count of repetitions: queries x candidates matrices, with the right answers on the diagonal."""
    counts, most = sorted(scores), max(scores)
    pictures = scores[counts[0]][0].shape[1]
    sizes = [*(size for size in SIZES if size < pictures), pictures]
    table = [[_fitted(_draws(scores[count], size), len(scores[count][0])) for size in sizes] for count in counts]
    if single := _repeating_share(scores):
        predicted, measured = _predicted_share(scores[most][0]), table[-1]
        for count in (2**power for power in range(most.bit_length(), MOST_REPETITIONS.bit_length())):
            counts.append(count)
            table.append([sharpness * _sharpening(single, predicted, most, count) for sharpness in measured])
    return Calibration(pictures=pictures, repetitions=counts, sizes=sizes, sharpness=table)
