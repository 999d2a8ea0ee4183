"""Redraws pictures from responses. Each picture depends on its own response alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stages.parallel import progress
from stages.reconstruct.artifact import latent_targets, read_fitted, read_regression
from stages.reconstruct.coders import open_coder
from stages.reconstruct.prepare.artifact import read_ids, read_responses
from stages.reconstruct.settings import EncodeSettings
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job

ROWS = 1024  # whose latents are in memory at once


def redraw(
    inputs: Mapping[str, Artifact], settings: EncodeSettings, device: str, responses: np.ndarray
) -> dict[str, np.ndarray]:
    """(rows, height, width, 3) bytes, `unfiltered` and, if a filter was fitted, `filtered`."""
    coder, regression, targets = open_coder(inputs, settings, device), read_regression(inputs), latent_targets(inputs)
    drawn = {variant: np.empty((len(responses), *coder.size, 3), np.uint8) for variant in targets}
    with progress("redrawing", len(targets) * len(responses), "picture") as bar:
        for variant, pictures in drawn.items():
            fitted = read_fitted(inputs["fit"], variant)
            for first in range(0, len(responses), ROWS):
                latents = regression.predict(responses[first : first + ROWS], targets[variant], fitted)
                for start in range(0, len(latents), coder.batch):
                    batch = coder.decode(latents[start : start + coder.batch])
                    pictures[first + start : first + start + len(batch)] = batch
                    bar.update(len(batch))
    return drawn


def build_redrawn(job: Job, settings: EncodeSettings, device: str) -> dict[str, Any]:
    prepared = job.inputs["prepared"]
    drawn = redraw(job.inputs, settings, device, read_responses(prepared, "test"))
    write_arrays(job.out, image=read_ids(prepared, "test"), **drawn)
    about = {name: prepared.info[name] for name in ("n_test", "test_pictures_in_train")}
    return job.inputs["fit"].info | about | {"variants": list(drawn)}
