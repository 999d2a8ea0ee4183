"""Brain encoders. Each takes (trials, channels, samples) to (trials, width)."""

import math
import pkgutil

import torch
from torch import Tensor, nn

from stages.model.architecture import ENCODERS, Architecture
from stages.model.borrowed import from_braindecode
from stages.model.dropout import Dropout

FIRST_SKIP = 0.05


class Projection(nn.Module):
    """The whole encoder of the paper and of UBP, and the last part of NICE's and ATM's."""

    def __init__(self, inputs: int, width: int, dropout: float, learned_skip: bool = False) -> None:
        super().__init__()
        # A full linear path memorises a small study before the other one has learned anything.
        self.skip = nn.Parameter(torch.tensor(FIRST_SKIP)) if learned_skip else 1
        self.project = nn.Linear(inputs, width)
        self.residual = nn.Sequential(nn.GELU(), nn.Linear(width, width), Dropout(dropout))
        self.norm = nn.LayerNorm(width)

    def forward(self, signals: Tensor) -> Tensor:
        projected = self.project(signals.flatten(1))
        return self.norm(self.skip * projected + self.residual(projected))


class TimeSpaceConvolution(nn.Module):
    """NICE's TSConv. Its time filters and the pooling behind them are both linear, so they run as one."""

    FILTERS = 40
    pooling: Tensor

    def __init__(self, channels: int, samples: int, width: int) -> None:
        super().__init__()
        shrink = 1.0 if samples >= 150 else samples / 250  # the published sizes need most of a second
        taps, pooled, self.stride = (max(1, round(size * shrink)) for size in (25, 51, 5))
        lags = torch.arange(taps + pooled - 1)[:, None] - torch.arange(taps)
        self.register_buffer("pooling", ((lags >= 0) & (lags < pooled)) / pooled, persistent=False)
        self.in_time = nn.Parameter(torch.empty(taps, self.FILTERS))
        self.after_time = nn.Sequential(nn.BatchNorm1d(self.FILTERS), nn.ELU(inplace=True))
        self.in_space = nn.Sequential(
            nn.Linear(channels * self.FILTERS, self.FILTERS),
            nn.BatchNorm1d(self.FILTERS),
            nn.ELU(),
            Dropout(0.5),
            nn.Linear(self.FILTERS, self.FILTERS),
        )
        self.head = Projection(self.FILTERS * ((samples - len(lags)) // self.stride + 1), width, 0.5)
        for weights in self.parameters():
            if weights.ndim == 2:
                nn.init.normal_(weights, std=0.02)

    def forward(self, signals: Tensor) -> Tensor:
        windows = signals.unfold(2, len(self.pooling), self.stride).transpose(1, 2)  # (trials, steps, channels, taps)
        filtered = self.after_time(windows.flatten(0, 2) @ (self.pooling @ self.in_time))
        return self.head(self.in_space(filtered.view(windows.shape[0] * windows.shape[1], -1)).view(len(signals), -1))


class ChannelAttention(nn.Module):
    """ATM: one transformer layer in which each channel's waveform is a token, then TSConv."""

    HEADS = 4
    places: Tensor

    def __init__(self, channels: int, samples: int, width: int) -> None:
        super().__init__()
        size = self.HEADS * math.ceil(samples / self.HEADS)
        angles = torch.arange(channels)[:, None] * 1e4 ** -(torch.arange(0, size, 2) / size)
        self.register_buffer("places", torch.stack([angles.sin(), angles.cos()], 2).flatten(1), persistent=False)
        self.embed = nn.Linear(samples, size)
        self.attend = nn.Sequential(
            Dropout(0.25),
            nn.TransformerEncoderLayer(size, self.HEADS, 256, 0.25, "gelu", batch_first=True),
            nn.LayerNorm(size),
        )
        self.convolve = TimeSpaceConvolution(channels, size, width)

    def forward(self, signals: Tensor) -> Tensor:
        return self.convolve(self.attend(self.embed(signals) + self.places))


class SpaceThenTime(nn.Module):
    """VED's encoder: a few spatial filters that share one network over time."""

    def __init__(self, channels: int, samples: int, width: int, for_eeg: bool) -> None:
        super().__init__()
        filters, hidden = (25, 200) if for_eeg else (50, 150)
        self.for_eeg = for_eeg
        self.in_space = nn.Linear(channels, filters, bias=False)
        self.in_time = nn.Sequential(
            nn.BatchNorm1d(filters) if for_eeg else nn.Identity(),
            *(nn.Linear(samples, hidden), nn.ELU(), Dropout(0.25)),
            *(nn.Linear(hidden, hidden), nn.ELU(), Dropout(0.65)),
            *(nn.Flatten(), nn.Linear(filters * hidden, width)),
        )

    def forward(self, signals: Tensor) -> Tensor:
        weights = self.in_space.weight
        return self.in_time((weights.abs() if self.for_eeg else weights) @ signals)


def mlp(shape: Architecture, width: int) -> nn.Module:
    return Projection(shape.channels * shape.samples, width, shape.dropout, shape.regularise)


def tsconv(shape: Architecture, width: int) -> nn.Module:
    return TimeSpaceConvolution(shape.channels, shape.samples, width)


def atm(shape: Architecture, width: int) -> nn.Module:
    return ChannelAttention(shape.channels, shape.samples, width)


def ved(shape: Architecture, width: int) -> nn.Module:
    return SpaceThenTime(shape.channels, shape.samples, width, for_eeg=True)


def ved_meg(shape: Architecture, width: int) -> nn.Module:
    return SpaceThenTime(shape.channels, shape.samples, width, for_eeg=False)


def ridge(shape: Architecture, width: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(shape.channels * shape.samples, width))


def make_encoder(shape: Architecture, width: int) -> nn.Module:
    if shape.encoder not in ENCODERS:
        return from_braindecode(shape, width)
    return pkgutil.resolve_name(f"stages.model.{ENCODERS[shape.encoder]}")(shape, width)
