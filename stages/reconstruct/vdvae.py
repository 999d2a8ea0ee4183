"""The VDVAE as a latent model: its checkpoint, its input and its random draws."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from stages.errors import CaiaError
from stages.hardware import repeatable_device
from stages.model.vdvae import PIXEL_MEAN, PIXEL_SPREAD, SIZE, Draw, Vdvae, draw_pixels
from stages.reconstruct.checkpoint import VDVAE
from stages.reconstruct.settings import EncodeSettings
from stages.weights.loading import load_with
from stages.workspace.checksums import digest_of_value


def load_vdvae(path: Path) -> Vdvae:
    """Every name and shape must match. Only the width and the latents' depth follow the file."""

    def load(stored: Mapping[str, Tensor]) -> Vdvae:
        state = {name.removeprefix("module."): tensor for name, tensor in stored.items()}
        with torch.device("meta"):
            network = Vdvae(*state["decoder.dec_blocks.0.z_proj.weight"].shape[:2])
        network.load_state_dict(state, assign=True)
        return network

    return load_with(path, VDVAE, load)


class VdvaeCoder:
    size = (SIZE, SIZE)

    def __init__(self, settings: EncodeSettings, device: str) -> None:
        assert settings.weights, "planning asks for them"
        self._settings, self._device = settings, repeatable_device(device)
        self._network = load_vdvae(settings.weights).to(self._device)
        self.width = sum(self._network.sizes(settings.layers))
        self.batch = 4 if self._device.type == "cpu" else 8  # a picture's graph takes about 0.5 GB

    def _draws(self, kind: Callable[..., Tensor], names: Sequence[str]) -> Draw:
        """Each picture has its own generator, so its draws do not depend on its batch or the device."""
        seeds = [int(digest_of_value([self._settings.seed, name])[:15], 16) for name in names]
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        return lambda shape: torch.stack([kind(shape, generator=each) for each in generators]).to(self._device)

    def _finite(self, values: Tensor) -> Tensor:
        if not values.isfinite().all():
            raise CaiaError(f"The VDVAE in {self._settings.weights} gives NaN or infinite values. {VDVAE.advice}")
        return values

    def images(self, pictures: np.ndarray) -> Tensor:
        resized = np.array([Image.fromarray(each).resize(self.size, Image.Resampling.BILINEAR) for each in pictures])
        return torch.from_numpy(resized).permute(0, 3, 1, 2).float()

    def encode(self, images: Tensor, digests: Sequence[str]) -> Tensor:
        normal = self._draws(torch.randn, digests) if self._settings.posterior == "sample" else None
        normalised = (images.to(self._device) - PIXEL_MEAN) / PIXEL_SPREAD
        return self._finite(self._network.encode(normalised, self._settings.layers, normal).cpu())

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """All pictures get the same draws, so each depends on its latents alone."""
        given, normal = torch.from_numpy(latents).to(self._device), self._draws(torch.randn, ["priors"])
        mixtures = self._finite(self._network.decode(given, self._settings.layers, normal))
        return draw_pixels(mixtures, self._draws(torch.rand, ["pixels"])).byte().permute(0, 2, 3, 1).cpu().numpy()
