"""The latent model that needs no download: principal components of the training pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stages.errors import CaiaError
from stages.reconstruct.prepare.artifact import open_pictures, read_digests
from stages.workspace.arrays import read_array, write_arrays
from stages.workspace.artifact import Artifact, Job

SPARE = 32  # directions that the randomised SVD follows beyond those kept
NEGLIGIBLE = 1e-4  # of the largest singular value


def _images(pictures: np.ndarray) -> Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous().float()


def build_basis(job: Job, components: int) -> dict[str, Any]:
    prepared = job.inputs["prepared"]
    distinct = np.unique(read_digests(prepared, "train"), return_index=True)[1]
    images = _images(np.asarray(open_pictures(prepared, "train")[:])[distinct])
    mean = images.mean(0, keepdim=True)
    centred = images.sub_(mean).flatten(1)
    if len(distinct) < 3 or not centred.any():
        raise CaiaError(f"{prepared.manifest.label} has fewer than 3 different training pictures. Check the source.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _, strengths, axes = torch.svd_lowrank(centred, min(components + SPARE, *centred.shape))
    kept = min(components, int((strengths > NEGLIGIBLE * strengths[0]).sum()))
    write_arrays(job.out, mean=mean.numpy(), components=axes.T[:kept].reshape(kept, *mean.shape[1:]).numpy())
    share = float(strengths[:kept].square().sum() / centred.square_().sum())
    return {"components": kept, "variance_kept": min(share, 1)}


class PcaCoder:
    batch = 256

    def __init__(self, basis: Artifact) -> None:
        mean, components = (torch.from_numpy(read_array(basis.path, name)) for name in ("mean", "components"))
        self._mean, self._axes = mean.flatten(), components.flatten(1)
        self.width, self.size = len(components), (mean.shape[2], mean.shape[3])

    def images(self, pictures: np.ndarray) -> Tensor:
        return _images(pictures)

    def encode(self, images: Tensor, digests: Sequence[str]) -> Tensor:
        return (images.flatten(1) - self._mean) @ self._axes.T

    def decode(self, latents: np.ndarray) -> np.ndarray:
        images = (torch.from_numpy(latents) @ self._axes + self._mean).unflatten(1, (3, *self.size))
        return images.round().clamp(0, 255).byte().permute(0, 2, 3, 1).numpy()
