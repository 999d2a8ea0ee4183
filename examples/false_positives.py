"""How often pooled folds of pure noise are called above chance.

    python examples/false_positives.py

Ridge regression stands in for the decoder, and caia's own code pools its folds.
"""

from typing import Any

import numpy as np

from stages.evaluate.results import figures_of
from stages.model.ranks import Ranks

SETS = 1000
SHAPES = ((30, 30), (200, 200), (3, 3))  # channels and picture features. Few of both is the hardest case


def cross_validated(
    pictures: int, folds: int, sets: int, signal: float = 0, shape: tuple[int, int] = SHAPES[0]
) -> list[dict[str, Any]]:
    """Return the pooled figures of each data set. `signal` is the planted response's size, in units of the noise."""
    random, found = np.random.default_rng([pictures, folds]), []
    for _ in range(sets):
        features = random.normal(size=(pictures, shape[1]))
        responses = random.normal(size=(pictures, shape[0])) + signal * features @ np.eye(*shape[::-1])
        ranks = []
        for test in np.array_split(np.arange(pictures), folds):
            x, y = (each - np.delete(each, test, 0).mean(0) for each in (responses, features))
            known = np.delete(x, test, 0)
            weights = np.linalg.solve(known.T @ known + pictures * np.eye(shape[0]), known.T @ np.delete(y, test, 0))
            ranks.append(Ranks.of(x[test] @ weights @ y[test].T / np.linalg.norm(y[test], axis=1)))
        found.append(figures_of(ranks, [1], [2], folds))
    return found


if __name__ == "__main__":
    print(f"% of {SETS} noise data sets with p < 0.05, for channels x features of {SHAPES}")
    for pictures in (40, 60, 150, 600):
        for folds in (2, 5, 10):
            results = (cross_validated(pictures, folds, SETS, shape=shape) for shape in SHAPES)
            rates = (f"{100 * np.mean([each['above_chance'] for each in sets]):4.1f}" for sets in results)
            print(f"{pictures:3} pictures, {folds:2} folds:", *rates, flush=True)
