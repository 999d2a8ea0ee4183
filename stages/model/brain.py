"""What all decoders share: the brain's side of a score."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from stages.model.architecture import Architecture
from stages.model.bands import PaperBands, StaticFilter, WaveletBands
from stages.model.codes import Coder, Codes
from stages.model.encoders import make_encoder
from stages.model.spatiotemporal import FocusedInput
from stages.model.wavelets import PAPER_BANDS

ENCODER_WIDTH = 1024


def _bands(shape: Architecture) -> WaveletBands | None:
    if shape.bands and shape.wavelet == PAPER_BANDS:
        return PaperBands(shape.samples, shape.rate)
    return WaveletBands(shape.samples, shape.rate, shape.wavelet) if shape.bands else None


class BrainDecoder(nn.Module, ABC):
    signal_scale: Tensor
    shift: Tensor  # added to each unit brain vector; zero unless calibrated
    coder: Coder

    def __init__(self, shape: Architecture, picture_width: int) -> None:
        """`picture_width` is that of a picture's vector before any learned map."""
        super().__init__()
        self.shape, mapped = shape, shape.picture_map != "none"
        self.embedding_width, width = (ENCODER_WIDTH, shape.width) if mapped else (picture_width, picture_width)
        self.register_buffer("signal_scale", torch.ones(()))
        self.register_buffer("shift", torch.zeros(width))
        # Each person's departure from leaving the channels as they are.
        self.personal = (
            nn.Parameter(torch.zeros(shape.people, shape.channels, shape.channels)) if shape.people else None
        )
        self.focus = FocusedInput(shape.channels, shape.samples) if shape.regularise else nn.Identity()
        self.bands = _bands(shape)
        self.static = shape.static_filter and StaticFilter(shape.samples, shape.rate, shape.static_filter)
        self.encoder = make_encoder(shape, self.embedding_width)
        self.brain_map = nn.Linear(ENCODER_WIDTH, width) if mapped else nn.Identity()
        self.raw_logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def logit_scale(self) -> Tensor | float:
        return self.shape.logit_scale or nn.functional.softplus(self.raw_logit_scale)

    def align(self, signals: Tensor, people: Tensor | None = None) -> Tensor:
        """Scaled, and through each trial's person's layer. A finished model has one person's."""
        signals = signals / self.signal_scale
        if self.personal is None:
            return signals
        return signals + (self.personal[0] if people is None else self.personal.index_select(0, people)) @ signals

    def embed(self, aligned: Tensor) -> Tensor:
        screen, focused = self.bands or self.static, self.focus(aligned)
        return self.encoder(screen(focused) if screen else focused)

    @abstractmethod
    def gallery(self, codes: Codes) -> Any:
        """All that can be known of the candidates before there is a query."""

    @abstractmethod
    def _cosines(
        self, brain: Tensor, embeddings: Tensor, gallery: Any, paired: bool, pairs: Tensor | None
    ) -> Tensor: ...

    def compare(
        self, aligned: Tensor, gallery: Any, paired: bool = False, pairs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Cosines (queries, candidates), and each brain vector's length (queries, 1).

        Every candidate is fused with the query's own signal, so an entry depends on its pair alone. Only `paired`
        fuses candidate j with query j, as the authors do. Entries outside the mask `pairs` need not be computed.
        """
        return self.compare_embedded(self.embed(aligned), gallery, paired, pairs)

    def compare_embedded(
        self, embeddings: Tensor, gallery: Any, paired: bool = False, pairs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        brain = self.brain_map(embeddings).float()
        lengths = brain.norm(dim=1, keepdim=True).clamp(min=1e-12)
        return self._cosines(brain / lengths + self.shift, embeddings, gallery, paired, pairs), lengths

    def forward(self, signals: Tensor, codes: Codes, paired: bool = False) -> tuple[Tensor, Tensor]:
        return self.compare(self.align(signals), self.gallery(codes), paired)
