"""The whole decoder: signals and picture codes in, a score for each pair out."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stages.model.bands import WaveletBands
from stages.model.codes import Codes, PictureCoder
from stages.model.encoder import WIDTH, BrainEncoder
from stages.model.fusion import Gate, fused_scores


@dataclass(frozen=True)
class Architecture:
    channels: int
    samples: int
    rate: float
    feature_width: int
    bands: bool = True
    wavelet: str = "morlet"
    attention: bool = True
    rank: int = 128
    width: int = 512
    dropout: float = 0.3


class Decoder(nn.Module):
    signal_scale: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.register_buffer("signal_scale", torch.ones(()))
        self.bands = WaveletBands(shape.samples, shape.rate, shape.wavelet) if shape.bands else None
        self.encoder = BrainEncoder(shape.channels, shape.samples, shape.dropout)
        self.brain_map = nn.Linear(WIDTH, shape.width)
        self.coder = PictureCoder(shape.feature_width, shape.rank, shape.attention)
        self.picture_map = nn.Linear(shape.feature_width, shape.width)
        self.gate = Gate(WIDTH, self.coder.change_axes.shape[1]) if shape.attention else None
        self.raw_logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def logit_scale(self) -> Tensor:
        return nn.functional.softplus(self.raw_logit_scale)

    def embed(self, signals: Tensor) -> Tensor:
        signals = signals / self.signal_scale
        return self.encoder(self.bands(signals) if self.bands else signals)

    def forward(self, signals: Tensor, codes: Codes) -> tuple[Tensor, Tensor]:
        """Cosines (queries, candidates), and each brain vector's length (queries, 1).

        Every candidate is fused with the query's own signal, so an entry depends on its pair alone.
        """
        embeddings = self.embed(signals)
        brain, pictures = self.brain_map(embeddings), self.picture_map(codes.base)
        lengths = brain.norm(dim=1, keepdim=True).clamp(min=1e-12)
        if self.gate is None:
            return (brain / lengths) @ nn.functional.normalize(pictures).T, lengths
        mapped_axes = self.picture_map.weight @ self.coder.change_axes
        return fused_scores(brain / lengths, pictures, codes.change, mapped_axes, self.gate(embeddings, codes)), lengths
