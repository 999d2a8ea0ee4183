"""Learnable wavelet bands under softmax weights (the paper's equations 12 and 13)."""

import torch
from torch import Tensor, nn

from stages.model.wavelets import BANDS, STATIC_FILTERS, mother_wavelet

LEAST_SHARE = 0.15  # of the best band's weight, so that training can still find what is not linear


def filter_matrix(taps: Tensor) -> Tensor:
    """Taps at lags -(T-1)..T-1 as a (T, T) matrix: `signal @ matrix` filters with zero padding."""
    return taps.unfold(-1, (taps.shape[-1] + 1) // 2, 1).flip(-1)


def passband(taps: Tensor) -> Tensor:
    """The waveforms (samples, count) that a filter passes with at least half its peak power.

    Filtering alone would not isolate a band: a regression can amplify what was only attenuated.
    """
    waveforms, gains, _ = torch.linalg.svd(filter_matrix(taps).double())
    return waveforms[:, gains >= gains[0] / 2**0.5].float()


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

    @torch.no_grad()
    def fit(self, driven: Tensor, total: Tensor, strength: float) -> None:
        """Weigh each band by the share of its power that pictures drive, as a Wiener filter would.

        `driven` and `total` are covariances over time, and a `strength` of 0 leaves the weights equal. Gradients
        alone hardly move the weights, because the encoder can undo them.
        """
        bands = [passband(taps) for taps in self.taps()]
        shares = torch.stack([(band.T @ driven @ band).trace() / (band.T @ total @ band).trace() for band in bands])
        shares = shares.nan_to_num().clamp(min=0)
        relative = strength * shares / shares.max().clamp(min=1e-12) + LEAST_SHARE
        self.logits.copy_(relative.log() * nn.functional.softplus(self.temperature))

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


class PaperBands(WaveletBands):
    """As in the authors' code: scales in samples, cut short, of unit norm, and with unequal starting weights."""

    def __init__(self, samples: int, rate: float) -> None:
        super().__init__(samples, rate, "morlet")
        self.start_scales = torch.tensor([62.0, 31, 19, 8, 5])
        self.log_stretch = nn.Parameter(torch.tensor([1.2, 1.1, 1.0, 0.9, 0.8]))
        self.logits = nn.Parameter(torch.tensor([0.7, 0.9, 1.2, 1.0, 0.6]))
        self.second_logits = nn.Parameter(torch.tensor([0.8, 1.0, 1.5, 1.2, 0.7]))  # outside the entropy term

    def scales(self) -> Tensor:
        return self.start_scales * nn.functional.softplus(self.log_stretch).clamp(0.5, 2)

    def taps(self) -> Tensor:
        scales = self.scales()[:, None]
        reach = (4 * scales.detach()).floor().clamp(max=(len(self.lags) + 1) // 4).clamp(min=3) // 2
        wavelets = (6 * self.lags / scales).cos() * (-0.5 * (2.5 * self.lags / scales).square()).exp()
        return nn.functional.normalize(wavelets * (self.lags.abs() <= reach))

    def forward(self, signals: Tensor) -> Tensor:
        return signals @ filter_matrix((self.weights() * self.second_logits.softmax(0)) @ self.taps())


class StaticFilter(nn.Module):
    """An ideal band-pass, as far as the window reaches."""

    matrix: Tensor

    def __init__(self, samples: int, rate: float, name: str) -> None:
        super().__init__()
        low, high = (min(2 * hz / rate, 1.0) for hz in STATIC_FILTERS[name])
        lags = torch.arange(1.0 - samples, samples)
        self.register_buffer("matrix", filter_matrix(high * (high * lags).sinc() - low * (low * lags).sinc()), False)

    def forward(self, signals: Tensor) -> Tensor:
        return signals @ self.matrix
