"""Runs a frozen network on batches of pictures, and pools its layers to one grid of regions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

WIDEST_AT_ONCE = 28  # a wider map is pooled faster down and then across


class Network(nn.Module):
    """Scaled pixels to a list of layers: maps (pictures, width, down, across), or an embedding (pictures, width)."""

    def __init__(self, size: int, mean: Sequence[float], spread: Sequence[float]) -> None:
        super().__init__()
        self.size, self.precision = size, "float32"
        self.scaling = nn.Buffer(255 * torch.tensor([mean, spread])[..., None, None])

    def scaled(self, pictures: Tensor) -> Tensor:
        pixels, (mean, spread) = pictures.float(), self.scaling
        if pixels.shape[-1] != self.size:
            pixels = nn.functional.interpolate(pixels, self.size, mode="bicubic", antialias=True).clamp_(0, 255)
        return ((pixels - mean) / spread).contiguous(memory_format=torch.channels_last)


def _pooled(layer: Tensor, grid: int) -> Tensor:
    if layer.ndim == 2:
        return layer[:, None].expand(-1, grid**2, -1)
    # Adaptive pooling as a matrix, because MPS pools only sizes that divide evenly.
    pool = nn.functional.adaptive_avg_pool1d(torch.eye(layer.shape[-1])[None], grid)[0].T.contiguous().to(layer.device)
    if layer.shape[-1] <= WIDEST_AT_ONCE:
        return torch.kron(pool, pool) @ layer.flatten(2).mT
    rows = pool @ layer.permute(0, 2, 3, 1).flatten(2)
    return (pool @ rows.unflatten(2, (layer.shape[-1], -1))).flatten(1, 2)


def _batch_size(device: torch.device) -> int:
    """Small batches keep a processor's activations in its cache; an accelerator wants many."""
    return 2 * max(2, torch.get_num_threads()) if device.type == "cpu" else 64


@torch.inference_mode()
def extract(network: Network, copies: np.ndarray, grid: int, colour: bool = False) -> np.ndarray:
    """Bytes (pictures, views, 3, height, width) to (pictures, views, regions, width). Any `colour` comes first."""
    device, features = network.scaling.device, []
    for batch in torch.from_numpy(copies).flatten(0, 1).split(_batch_size(device)):
        pixels = network.scaled(batch.to(device))
        layers = [pixels] * colour + network(pixels)
        features.append(torch.cat([_pooled(layer.float(), grid) for layer in layers], -1).half())
    return torch.cat(features).unflatten(0, copies.shape[:2]).cpu().numpy()
