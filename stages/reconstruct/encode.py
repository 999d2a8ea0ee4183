"""The latents of the training pictures, as they are or after the filter."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from stages.model.fourier import band_of, filter_bands
from stages.reconstruct.coders import open_coder
from stages.reconstruct.prepare.artifact import open_pictures, read_digests
from stages.reconstruct.settings import EncodeSettings
from stages.workspace.arrays import Layout
from stages.workspace.artifact import Job
from stages.workspace.rows import fill_rows


def build_latents(job: Job, settings: EncodeSettings, device: str, weights: str | None) -> dict[str, Any]:
    prepared, coder = job.inputs["prepared"], open_coder(job.inputs, settings, device)
    row_of = {digest: row for row, digest in enumerate(read_digests(prepared, "train").tolist())}
    pictures = cache(lambda: np.asarray(open_pictures(prepared, "train")[:]))
    gains = job.inputs["filter"].info["gains"] if "filter" in job.inputs else None

    def encode(digests: Sequence[str]) -> np.ndarray:
        images = coder.images(pictures()[[row_of[digest] for digest in digests]])
        if gains:
            images = filter_bands(images, torch.tensor(gains), band_of(*coder.size, len(gains)))
        return coder.encode(images, digests).numpy()

    def compute(digests: Sequence[str]) -> dict[str, np.ndarray]:
        starts = range(0, len(digests), coder.batch)
        return {"latents": np.concatenate([encode(digests[start : start + coder.batch]) for start in starts])}

    recipe = settings.in_key() | {"weights": weights or job.inputs["basis"].key, "gains": gains}
    filled = fill_rows(job, list(row_of), {"latents": Layout((coder.width,), np.float32)}, compute, recipe, threads=1)
    return filled | {"subject": prepared.manifest.label, "latent_model": settings.model, "n_latents": coder.width}
