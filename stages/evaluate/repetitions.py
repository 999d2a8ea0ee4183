"""Accuracy against the number of test repetitions averaged."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.evaluate.results import figures_of, mean_of, stored_blocks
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
            f"No test picture of {epochs.manifest.label} has {max(wanted)} repetitions; the most is {most}. "
            "Lower --repetitions."
        )
    return sorted({*wanted, most}) if wanted else doubling_to(most)


def group_means(trials: Sequence[np.ndarray], count: int, group: int) -> np.ndarray:
    """Each picture's mean over its next `count` trials. One that runs out of them starts again."""
    return np.stack(
        [own.take(group * count + np.arange(min(count, len(own))), axis=0, mode="wrap").mean(0) for own in trials]
    )


def curve(
    artifacts: Sequence[Artifact], topk: Sequence[int], ways: Sequence[int] | None, folds: int | None
) -> list[dict[str, Any]]:
    """Score one model, or its folds together, at each count. A fold with fewer repetitions gives all that it has."""
    stored = [{point["repetitions"]: point for point in artifact.info["points"]} for artifact in artifacts]
    points, blocks = [], list(map(stored_blocks, artifacts))
    for count in sorted({count for each in stored for count in each}):
        own = [each[min(count, max(each))] for each in stored if min(count, max(each)) in each]
        if len(own) < len(stored):
            continue
        arrays = (read_array(each.path, f"ranks_{at['repetitions']}") for each, at in zip(artifacts, own, strict=True))
        ranks = [Ranks(pair[0], pair[1], pair.shape[-1], block) for pair, block in zip(arrays, blocks, strict=True)]
        averaged = fmean([point["averaged"] for point in own], [each.candidates for each in ranks])
        about = {"repetitions": count, "averaged": averaged, "groups": min(point["groups"] for point in own)}
        points.append(about | figures_of(ranks, topk, ways, folds))
    return points


def mean_curve(results: Sequence[Mapping[str, Any]], topk: Sequence[int]) -> list[dict[str, Any]]:
    """Of results that may be averaged, at the counts that all of them have."""
    at_count: dict[int, list[dict[str, Any]]] = {}
    for result in results:
        for point in result["by_repetitions"]:
            at_count.setdefault(point["repetitions"], []).append({**result, **point, "parts": {}})
    return [
        {"repetitions": count} | (mean_of(points, topk) or {})
        for count, points in at_count.items()
        if len(points) == len(results)
    ]
