"""The latent model that needs no download: principal components of the training pictures.

Each ring of spatial frequency has its own. Components of whole pictures would mix the bands, and leave out the high
ones, so that the filter's gains would say nothing about them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stages.errors import CaiaError
from stages.model.fourier import MEAN, band_of
from stages.parallel import tracked
from stages.reconstruct.prepare.artifact import open_pictures, read_digests
from stages.workspace.arrays import read_array, write_arrays
from stages.workspace.artifact import Artifact, Job

RINGS = 32
SPARE = 32  # directions that the randomised SVD follows beyond those kept
NEGLIGIBLE = 1e-5  # of the pictures' norm


def _images(pictures: np.ndarray) -> Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous().float()


def _hartley(images: Tensor) -> Tensor:
    """A real Fourier transform that is its own inverse."""
    spectrum = torch.fft.fft2(images, norm="ortho")
    return spectrum.real - spectrum.imag


def _rings(height: int, width: int) -> list[Tensor]:
    """The places of each ring in a flattened spectrum, the mean colour first."""
    bands = band_of(height, width, RINGS).expand(3, -1, -1).flatten()
    return [torch.where(bands == band)[0] for band in range(MEAN, RINGS)]


def build_basis(job: Job, components: int) -> dict[str, Any]:
    prepared = job.inputs["prepared"]
    distinct = np.unique(read_digests(prepared, "train"), return_index=True)[1]
    pictures = np.asarray(open_pictures(prepared, "train")[:])[distinct]
    mean = _images(pictures.mean(0, keepdims=True))
    parts = np.split(pictures, range(256, len(pictures), 256))
    spectra = torch.cat([_hartley(_images(part) - mean).flatten(1) for part in parts])
    if len(distinct) < 3 or not (norm := float(spectra.norm(dim=1).norm())):
        raise CaiaError(f"{prepared.manifest.label} has fewer than 3 different training pictures. Check the source.")
    packed, counts, variance = torch.zeros(min(components, len(distinct)), spectra.shape[1]), [], 0.0
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        rings = _rings(*mean.shape[2:])
        for ring in tracked("principal components", rings, len(rings), "ring"):
            _, strengths, axes = torch.svd_lowrank(spectra[:, ring], min(components + SPARE, len(spectra), len(ring)))
            counts.append(kept := min(components, int((strengths > NEGLIGIBLE * norm).sum())))
            if kept:
                axes = axes[:, :kept]
                packed[:kept, ring] = (axes * axes.gather(0, axes.abs().argmax(0)[None]).sign()).T  # a fixed sign
                variance += float(strengths[:kept].square().sum())
    write_arrays(job.out, mean=mean.numpy(), components=packed.unflatten(1, mean.shape[1:]).numpy())
    return {"components": counts, "variance_kept": min(variance / norm**2, 1)}


class PcaCoder:
    batch = 128

    def __init__(self, basis: Artifact) -> None:
        self._mean, packed = (torch.from_numpy(read_array(basis.path, name)) for name in ("mean", "components"))
        self._counts, self.size = basis.info["components"], (packed.shape[2], packed.shape[3])
        rings = _rings(*self.size)
        self._order, self._sizes, self.width = torch.cat(rings), list(map(len, rings)), sum(self._counts)
        self._axes = [packed.flatten(1)[:count, ring] for count, ring in zip(self._counts, rings, strict=True)]

    def images(self, pictures: np.ndarray) -> Tensor:
        return _images(pictures)

    def encode(self, images: Tensor, digests: Sequence[str]) -> Tensor:
        rings = _hartley(images - self._mean).flatten(1).index_select(1, self._order).split(self._sizes, 1)
        return torch.cat([ring @ axes.T for ring, axes in zip(rings, self._axes, strict=True)], 1)

    def decode(self, latents: np.ndarray) -> np.ndarray:
        parts = torch.from_numpy(latents).split(self._counts, 1)
        spectra = torch.cat([part @ axes for part, axes in zip(parts, self._axes, strict=True)], 1)
        images = _hartley(spectra[:, self._order.argsort()].unflatten(1, (3, *self.size))) + self._mean
        return images.round().clamp(0, 255).byte().permute(0, 2, 3, 1).numpy()
