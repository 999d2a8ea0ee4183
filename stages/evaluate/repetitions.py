"""Accuracy against the number of test repetitions averaged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.evaluate.results import figures_of, mean_of
from stages.model.ranks import Ranks
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact


def doubling_to(most: int) -> list[int]:
    return sorted({*(2**power for power in range(most.bit_length())), most})


def counts_for(epochs: Artifact, wanted: Sequence[int] | None) -> list[int]:
    """By default the powers of two. The full count always comes last."""
    most = int(read_array(epochs.path, "test_repetitions").max())
    if wanted and max(wanted) > most:
        raise CaiaError(
            f"No test picture of {epochs.info['subject']} has {max(wanted)} repetitions; the most is {most}. "
            "Lower --repetitions."
        )
    return sorted({*wanted, most}) if wanted else doubling_to(most)


def group_means(trials: Sequence[np.ndarray], count: int, group: int) -> np.ndarray:
    """Each picture's mean over its next `count` trials. One that runs out of them starts again."""
    return np.stack(
        [own.take(group * count + np.arange(min(count, len(own))), axis=0, mode="wrap").mean(0) for own in trials]
    )


def curve(artifact: Artifact, topk: Sequence[int], ways: Sequence[int] | None) -> list[dict[str, Any]]:
    points = []
    for point in artifact.info["points"]:
        better, tied = read_array(artifact.path, f"ranks_{point['repetitions']}")
        points.append(point | figures_of(Ranks(better, tied, better.shape[1]), topk, ways))
    return points


def mean_curve(results: Sequence[Mapping[str, Any]], topk: Sequence[int]) -> list[dict[str, Any]]:
    """Of results that may be averaged, at the counts that all of them have."""
    at_count: dict[int, list[dict[str, Any]]] = {}
    for result in results:
        for point in result["by_repetitions"]:
            at_count.setdefault(point["repetitions"], []).append({**result, **point})
    return [
        {"repetitions": count} | (mean_of(points, topk) or {})
        for count, points in at_count.items()
        if len(points) == len(results)
    ]
