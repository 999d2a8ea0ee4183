"""Reduces a picture's cached features to what fusion needs. Fitted once, on training pictures."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from stages.model.architecture import BLENDS, Architecture

LOOK_WIDTH = 64
COPY = {"saliency": slice(0, 1), "centre": slice(1, 2)}


class Codes(NamedTuple):
    """With A and B the standardised features of the saliency copy and the centre copy:"""

    base: (
        Tensor  # (pictures, views, width): (A + B) / 2 for a blend, else the copies in use; regions joined or averaged
    )
    change: Tensor  # (pictures, regions, rank): A - B on its main axes
    look: Tensor  # (pictures, regions, LOOK_WIDTH): (A + B) / 2 on its main axes

    def take(self, rows: Tensor) -> "Codes":
        return Codes(*(part.index_select(0, rows) for part in self))


def main_axes(vectors: Tensor, count: int) -> Tensor:
    """Return the `count` axes of the last dimension along which the vectors have most power."""
    flat = vectors.flatten(0, -2)
    return torch.linalg.eigh((flat.T @ flat).double()).eigenvectors.flip(1)[:, :count].float()


class Coder(nn.Module):
    """Stored rows to `Codes`."""

    def fit(self, rows: Tensor) -> None:
        """Learn from training pictures, if there is anything to learn."""


class PictureCoder(Coder):
    mean: Tensor
    spread: Tensor
    change_axes: Tensor
    look_axes: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.blends, width = shape, shape.fusion in BLENDS, shape.feature_width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("change_axes", torch.zeros(width, min(shape.rank, width) if self.blends else 0))
        # Attention's keys need these, and so does the probe of the bands.
        self.register_buffer(
            "look_axes", torch.zeros(width, min(LOOK_WIDTH, width) if self.blends or shape.bands else 0)
        )

    def _standardised(self, features: Tensor) -> Tensor:
        return (features[:, : self.shape.views].float() - self.mean).div_(self.spread)

    def fit(self, features: Tensor) -> None:
        """features: (pictures, views, regions, width)."""
        if self.shape.picture_map != "none" or self.shape.encoder == "ridge":  # the baselines take them as they are
            pooled = features[:, : self.shape.views].float().mean((1, 2))
            spread = pooled.std(0)
            self.mean.copy_(pooled.mean(0))
            # The floor keeps a channel that hardly fires in training from blowing up on a new picture.
            self.spread.copy_(spread.clamp(min=max(0.1 * spread.mean().item(), 1e-6)))
        views = self._standardised(features)
        if self.look_axes.numel():
            self.look_axes.copy_(main_axes(views.mean(1), self.look_axes.shape[1]))
        if self.blends:
            self.change_axes.copy_(main_axes(views[:, 0] - views[:, 1], self.change_axes.shape[1]))

    def forward(self, features: Tensor) -> Codes:
        views = self._standardised(features)
        even, change = views.mean(1), (views[:, 0] - views[:, -1]) @ self.change_axes
        used = even[:, None] if self.blends else views[:, COPY.get(self.shape.fusion, slice(None))]
        # Joined regions are scaled to the length of one, so that a learning rate means the same either way.
        base = used.mean(2) if self.shape.regions == "mean" else used.flatten(2) / used.shape[2] ** 0.5
        return Codes(base.half() if self.shape.fusion == "bank" else base, change, even @ self.look_axes)
