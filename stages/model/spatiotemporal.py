"""The signal side of the closed form. Every covariance is one over channels times one over time.

That takes few numbers, so it can be estimated from a few dozen trials.
"""

from typing import NamedTuple

import torch
from scipy import fft
from torch import Tensor, nn

VARIANCE_FLOOR = 0.1  # of the median channel's, so that a nearly silent unit is not blown up
LEAST_SHRINKAGE = 1e-4
FOCUS_FLOOR = 0.02
SMOOTHING = 1 / 16  # of the window
HALF_PASSED = 0.25  # of the strongest time's driven variance; all times well above it count alike
INPUT_SIZE = 2.0  # a standard deviation that takes a fresh network's units well into their bend
# How the pattern that pictures drive is estimated: not at all, for each channel and frequency, or in full.
FAMILIES = ("none", "diagonal", "full")


class Separable(NamedTuple):
    """A linear map of signals (trials, channels, times) that acts on each of the two axes in turn."""

    channels: Tensor
    times: Tensor

    def __call__(self, signals: Tensor) -> Tensor:
        return self.channels @ (signals @ self.times.T)

    def then(self, other: "Separable") -> "Separable":
        return Separable(other.channels @ self.channels, other.times @ self.times)

    def transposed(self) -> "Separable":
        return Separable(self.channels.T, self.times.T)


def _inverse_root(samples: Tensor) -> Tensor:
    """Return Ledoit and Wolf's covariance of (observations, variables) to the power -1/2."""
    count, size = samples.shape
    covariance = (samples.T @ samples).double() / count
    level, norm = covariance.trace() / size, covariance.square().sum()
    error = (samples.square().sum(1).double().square().mean() - norm) / count
    shrinkage = (error / (norm - size * level**2).clamp(min=1e-12)).clamp(LEAST_SHRINKAGE, 1)
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * torch.lerp(values.clamp(min=0), level, shrinkage).clamp(min=1e-20).rsqrt() @ vectors.T).float()


def whitening(centred: Tensor) -> Separable:
    """Estimate the two covariances in turn, each with the other one removed."""
    variances = centred.square().mean((0, 2))
    scale = (variances + VARIANCE_FLOOR * variances[variances > 0].median()).rsqrt().diag()
    scaled, channels = scale @ centred, torch.eye(len(scale))
    for _ in range(2):
        times = _inverse_root((channels @ scaled).flatten(0, 1))
        channels = _inverse_root((scaled @ times).mT.flatten(0, 1))
    return Separable(channels @ scale, times)


def weighted_covariance(signals: Tensor, weights: Tensor) -> Tensor:
    """Sum the outer products along the last axis of (trials, anything, size), with a weight for each trial."""
    return (signals * weights[:, None, None]).flatten(0, 1).T @ signals.flatten(0, 1)


def _gains(evidence: Tensor, noise: float = 2) -> Tensor:
    """Turn driven variances, in standard errors, into amplitudes. Those that `noise` could reach are shrunk."""
    evidence = evidence.clamp(min=0)
    variances = evidence.square() / (evidence + noise) + FOCUS_FLOOR
    return (variances / variances.mean()).sqrt()


def _emphasis(excess: Tensor, family: str, basis: Tensor) -> Tensor:
    """Turn a covariance, in units of its standard error under noise, into a symmetric map that stresses it."""
    if family == "full":
        values, basis = torch.linalg.eigh(excess)
        return basis * _gains(values, 2 * len(excess) ** 0.5) @ basis.T
    return basis * _gains(((excess @ basis) * basis).sum(0) / 2**0.5) @ basis.T


def _envelope(excess: Tensor) -> Tensor:
    """Return a gain for each time, so that the part of a long window without a response adds little noise."""
    times = torch.arange(len(excess)) / len(excess)
    nearby = (-0.5 * ((times[:, None] - times) / SMOOTHING).square()).exp()
    variances = _gains(nearby @ excess.diagonal() / (2**0.5 * nearby.norm(dim=1))).square()
    passed = variances / (variances + HALF_PASSED * variances.max())
    return (passed / passed.mean()).sqrt()


def focus(whitened: Tensor, weights: Tensor, error: Tensor, family: str) -> Separable:
    """Return the map that stresses the channel patterns and time courses that pictures drive.

    The weighted covariance of `whitened` estimates the driven part. Under noise each term has the standard `error`.
    """
    _, n_channels, n_times = whitened.shape
    channels, times = torch.eye(n_channels), torch.eye(n_times)
    cosines = torch.from_numpy(fft.idct(times.numpy(), axis=0, norm="ortho"))

    def excess(signals: Tensor, other: Tensor) -> Tensor:
        return weighted_covariance(signals, weights) / (error * (other @ other).norm())

    if family == "none":
        return Separable(channels, times)
    over_time = excess(whitened, channels)
    for _ in range(2):
        times = _emphasis(over_time, family, cosines)
        channels = _emphasis(excess((whitened @ times).mT, times), family, torch.eye(n_channels))
        over_time = excess(channels @ whitened, channels)
    return Separable(channels, times * _envelope(over_time))


class FocusedInput(nn.Module):
    """Gives a network each signal plus its whitened and focused copy, at up to equal power.

    The copy alone would bury a code that the closed form cannot see.
    """

    mean: Tensor
    channels: Tensor
    times: Tensor
    scale: Tensor

    def __init__(self, n_channels: int, n_times: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_channels, n_times))
        self.register_buffer("channels", torch.zeros(n_channels, n_channels))
        self.register_buffer("times", torch.zeros(n_times, n_times))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, signals: Tensor, focus: Separable, strength: float) -> None:
        self.mean.copy_(signals.mean(0))
        centred = signals - self.mean
        self.channels.copy_(strength * focus.channels * centred.std() / focus(centred).std().clamp(min=1e-30))
        self.times.copy_(focus.times)
        self.scale.mul_(INPUT_SIZE / self(signals).std().clamp(min=1e-30))

    def forward(self, signals: Tensor) -> Tensor:
        centred = (signals - self.mean) * self.scale
        return centred + Separable(self.channels, self.times)(centred)
