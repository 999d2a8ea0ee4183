"""Learnable wavelet bands under softmax weights (the paper's equations 12 and 13)."""

import torch
from torch import Tensor, nn

from stages.model.wavelets import BANDS, mother_wavelet


def filter_matrix(taps: Tensor) -> Tensor:
    """Taps at lags -(T-1)..T-1 as a (T, T) matrix: `signal @ matrix` filters with zero padding."""
    return taps.unfold(-1, (taps.shape[-1] + 1) // 2, 1).flip(-1)


class WaveletBands(nn.Module):
    mother: Tensor
    lags: Tensor
    start_scales: Tensor

    def __init__(self, samples: int, rate: float, family: str) -> None:
        super().__init__()
        mother = mother_wavelet(family)
        self.reach, self.nyquist_scale = mother.reach, 2 * mother.frequency
        self.register_buffer("mother", torch.tensor(mother.values, dtype=torch.float32))
        self.register_buffer("lags", torch.arange(1.0 - samples, samples))
        self.register_buffer("start_scales", mother.frequency * rate / torch.tensor(list(BANDS.values())))
        self.log_stretch = nn.Parameter(torch.zeros(len(BANDS)))
        self.logits = nn.Parameter(torch.zeros(len(BANDS)))
        self.temperature = nn.Parameter(torch.ones(()))

    def scales(self) -> Tensor:
        """In samples, as PyWavelets counts them."""
        return (self.start_scales * self.log_stretch.exp().clamp(0.5, 2)).clamp(min=self.nyquist_scale)

    def weights(self) -> Tensor:
        return (self.logits / nn.functional.softplus(self.temperature).clamp(0.01, 10)).softmax(0)

    def entropy(self) -> Tensor:
        weights = self.weights()
        return -(weights * (weights + 1e-8).log()).sum()

    def taps(self) -> Tensor:
        """(bands, lags). The mother is interpolated linearly, so gradients reach the scales."""
        scales, last = self.scales()[:, None], len(self.mother) - 1
        position = (self.lags / scales / self.reach + 1) / 2 * last
        below = position.detach().nan_to_num().floor().clamp(0, last - 1).long()
        values = torch.lerp(self.mother[below], self.mother[below + 1], position - below)
        return values * ((position >= 0) & (position <= last)) / scales

    def forward(self, signals: Tensor) -> Tensor:
        # The weighted sum of the bands is one linear filter, so the signal is filtered only once.
        return signals @ filter_matrix(self.weights() @ self.taps())
