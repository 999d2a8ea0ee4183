"""Reduces a picture's cached features to what fusion needs. Fitted once, on training pictures."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

LOOK_WIDTH = 64


class Codes(NamedTuple):
    """With A and B the standardised features of the saliency copy and the centre copy:"""

    base: Tensor  # (pictures, width): the mean over regions of (A + B) / 2, or of B without attention
    change: Tensor  # (pictures, regions, rank): A - B on its main axes
    look: Tensor  # (pictures, regions, LOOK_WIDTH): (A + B) / 2 on its main axes

    def take(self, rows: Tensor) -> "Codes":
        return Codes(*(part.index_select(0, rows) for part in self))


def _main_axes(vectors: Tensor, count: int) -> Tensor:
    flat = vectors.flatten(0, -2)
    return torch.linalg.eigh((flat.T @ flat).double()).eigenvectors.flip(1)[:, :count].float()


class PictureCoder(nn.Module):
    mean: Tensor
    spread: Tensor
    change_axes: Tensor
    look_axes: Tensor

    def __init__(self, width: int, rank: int, attention: bool) -> None:
        super().__init__()
        self.attention = attention
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("change_axes", torch.zeros(width, min(rank, width) if attention else 0))
        self.register_buffer("look_axes", torch.zeros(width, LOOK_WIDTH))

    def fit(self, features: Tensor) -> None:
        """features: (pictures, 2, regions, width)."""
        features = features.float()
        pooled = features.mean((1, 2))
        spread = pooled.std(0)
        self.mean.copy_(pooled.mean(0))
        # The floor keeps a channel that hardly fires in training from blowing up on a new picture.
        self.spread.copy_(spread.clamp(min=max(0.1 * spread.mean().item(), 1e-6)))
        a, b = ((features - self.mean) / self.spread).unbind(1)
        self.look_axes.copy_(_main_axes((a + b) / 2, LOOK_WIDTH))
        if self.attention:
            self.change_axes.copy_(_main_axes(a - b, self.change_axes.shape[1]))

    def forward(self, features: Tensor) -> Codes:
        a, b = ((features.float() - self.mean) / self.spread).unbind(1)
        even = (a + b) / 2
        return Codes((even if self.attention else b).mean(1), (a - b) @ self.change_axes, even @ self.look_axes)
