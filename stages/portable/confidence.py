"""Turns scores into probabilities: a softmax whose sharpness was fitted on validation trials.

Validation pictures are shown only a few times. Beyond that, a score is taken to be a part that repeats plus noise
whose variance falls as 1 / n, which gives the scores that more repetitions would have had.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveInt, model_validator

SIZES = (2, 5, 10, 20, 50, 100, 200, 500)
FEWEST_DRAWS = 2000  # of a query with its wrong candidates, for each fit
MOST_REPETITIONS = 256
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


def _centred(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's right score and its wrong ones, less the mean of those."""
    wrong = _wrong(scores)
    return scores.diagonal() - wrong.mean(1), wrong - wrong.mean(1, keepdims=True)


def _reliability(scores: Mapping[int, Sequence[np.ndarray]]) -> float | None:
    """Estimate the share of a single trial's score variance that repeats, from groups that share no trial."""
    count = max((count for count, groups in scores.items() if len(groups) > 1), default=0)
    if not count:
        return None
    first, second = (_centred(group)[1] for group in scores[count][:2])
    correlation = (first * second).mean() / max(first.std() * second.std(), 1e-24)
    # Noise can make it seem that nothing repeats, which would promise gains without end.
    repeats = float(np.clip(correlation, len(first) ** -0.5 / 2, 1))
    return repeats / (count - (count - 1) * repeats)


def _with_less_noise(scores: np.ndarray, gain: float) -> np.ndarray:
    """Return the scores as they would be if the right answers stood out `gain` times as far."""
    margins, wrong = _centred(scores)
    # Where margins vary more than wrong scores do, the pictures differ in how well they show, and that grows too.
    variance = margins.var() + (gain**2 - 1) * max(0, margins.var() - wrong.var())
    wider = gain * margins.mean() + (margins - margins.mean()) * np.sqrt(variance / max(margins.var(), 1e-24))
    clearer = scores.copy()
    np.fill_diagonal(clearer, scores.diagonal() + wider - margins)
    return clearer


def calibrate(scores: Mapping[int, Sequence[np.ndarray]]) -> Calibration:
    """For each count of repetitions: queries x candidates matrices, with the right answers on the diagonal."""
    scores, most = dict(scores), max(scores)
    if single := _reliability(scores):

        def reliability(count: int) -> float:
            return count * single / (1 + (count - 1) * single)  # Spearman and Brown's formula

        for count in (2**power for power in range(most.bit_length(), MOST_REPETITIONS.bit_length())):
            gain = math.sqrt(reliability(count) / reliability(most))
            scores[count] = [_with_less_noise(matrix, gain) for matrix in scores[most]]
    counts = sorted(scores)
    pictures = scores[counts[0]][0].shape[1]
    sizes = [*(size for size in SIZES if size < pictures), pictures]
    table = [[_fitted(_draws(scores[count], size), len(scores[count][0])) for size in sizes] for count in counts]
    return Calibration(pictures=pictures, repetitions=counts, sizes=sizes, sharpness=table)
