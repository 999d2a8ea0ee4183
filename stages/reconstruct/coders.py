"""A latent model, frozen: pictures to latents and back."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from stages.reconstruct.pca import PcaCoder
from stages.reconstruct.settings import EncodeSettings
from stages.reconstruct.vdvae import VdvaeCoder
from stages.workspace.artifact import Artifact


class Coder(Protocol):
    batch: int  # pictures at once
    width: int  # latents a picture
    size: tuple[int, int]

    def images(self, pictures: np.ndarray) -> Tensor:
        """(batch, any, any, 3) bytes to (batch, 3, *size) in 0..255, which is what the filter acts on."""

    def encode(self, images: Tensor, digests: Sequence[str]) -> Tensor:
        """(batch, width), with gradients. A picture's digest seeds its draws."""

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """(batch, *size, 3) bytes."""


def open_coder(inputs: Mapping[str, Artifact], settings: EncodeSettings, device: str) -> Coder:
    return PcaCoder(inputs["basis"]) if settings.model == "pca" else VdvaeCoder(settings, device)
