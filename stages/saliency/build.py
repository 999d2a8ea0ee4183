"""Writes the saliency artifact."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from stages.datasets.pictures import load_picture
from stages.saliency.backends import WITHOUT_WEIGHTS
from stages.saliency.blur import SIZE, blur_pair
from stages.saliency.settings import SaliencySettings
from stages.workspace.arrays import Layout
from stages.workspace.artifact import Job
from stages.workspace.rows import fill_rows

log = logging.getLogger("caia")

LAYOUTS = {
    "saliency": Layout((SIZE, SIZE), "u1", smooth=True),
    "pair": Layout((2, 3, SIZE, SIZE), "u1", smooth=True),
}


def build_saliency(
    job: Job,
    files: Mapping[str, str],
    settings: SaliencySettings,
    fit: str,
    weights_digest: str | None,
    device_name: str,
) -> dict[str, Any]:
    """`files` gives the path of each picture, by the digest of its content."""
    detect: Callable[[Sequence[np.ndarray]], Iterable[np.ndarray]]
    recipe, threads = settings.in_key() | {"fit": fit}, None
    if settings.needs_weights:
        from stages.saliency.u2net import U2NetDetector  # the other back ends need not wait for torch

        detect = network = U2NetDetector(settings.weights, device_name)
        log.info("running U2Net in %s on %s", network.precision, network.device)
        recipe |= {"weights": weights_digest, "precision": network.precision}
        threads = 1  # torch uses every core itself
    else:
        detect = partial(map, WITHOUT_WEIGHTS[settings.backend])

    def compute(digests: Sequence[str]) -> dict[str, np.ndarray]:
        pictures = [load_picture(files[digest], SIZE, fit) for digest in digests]
        maps, pairs = [], []
        for picture, saliency in zip(pictures, detect(pictures), strict=True):
            maps.append(np.rint(saliency * 255).astype(np.uint8))
            pairs.append(blur_pair(picture, saliency, settings.w0, settings.g))
        return {"saliency": np.stack(maps), "pair": np.stack(pairs)}

    return fill_rows(job, sorted(files), LAYOUTS, compute, recipe, threads)
