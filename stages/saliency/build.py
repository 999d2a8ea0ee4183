"""Writes the saliency artifact."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stages.datasets.pictures import load_picture
from stages.saliency.backends import BACKENDS
from stages.saliency.blur import SIZE, blur_pair
from stages.saliency.settings import SaliencySettings
from stages.workspace.arrays import Layout
from stages.workspace.artifact import Job
from stages.workspace.rows import fill_rows

LAYOUTS = {
    "saliency": Layout((SIZE, SIZE), "u1", smooth=True),
    "pair": Layout((2, 3, SIZE, SIZE), "u1", smooth=True),
}


def build_saliency(job: Job, files: Mapping[str, str], settings: SaliencySettings) -> dict[str, Any]:
    """`files` gives the path of each picture, by the digest of its content."""

    def compute(pictures: Sequence[str]) -> dict[str, np.ndarray]:
        maps, pairs = [], []
        for digest in pictures:
            picture = load_picture(files[digest], SIZE)
            saliency = BACKENDS[settings.backend](picture)
            maps.append(np.rint(saliency * 255).astype(np.uint8))
            pairs.append(blur_pair(picture, saliency, settings.w0, settings.g))
        return {"saliency": np.stack(maps), "pair": np.stack(pairs)}

    return fill_rows(job, sorted(files), LAYOUTS, compute, recipe=settings.model_dump())
