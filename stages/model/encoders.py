"""Brain encoders. Each takes (trials, channels, samples) to (trials, width)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from stages.errors import CaiaError, suggest
from stages.model.architecture import BRAINDECODE, Architecture


class Projection(nn.Module):
    """The whole encoder of the paper and of UBP, and the last part of NICE's and ATM's."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width)
        self.residual = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.Dropout(dropout))
        self.norm = nn.LayerNorm(width)

    def forward(self, signals: Tensor) -> Tensor:
        projected = self.project(signals.flatten(1))
        return self.norm(projected + self.residual(projected))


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
            nn.Dropout(0.5),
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
            nn.Dropout(0.25),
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
            *(nn.Linear(samples, hidden), nn.ELU(), nn.Dropout(0.25)),
            *(nn.Linear(hidden, hidden), nn.ELU(), nn.Dropout(0.65)),
            *(nn.Flatten(), nn.Linear(filters * hidden, width)),
        )

    def forward(self, signals: Tensor) -> Tensor:
        weights = self.in_space.weight
        return self.in_time((weights.abs() if self.for_eeg else weights) @ signals)


def _braindecode(shape: Architecture, width: int) -> nn.Module:
    try:
        from braindecode.models.util import models_dict
    except ImportError as error:
        raise CaiaError(
            f"--encoder {shape.encoder} needs braindecode ({error}). Run: pip install braindecode"
        ) from None
    wanted = shape.encoder.removeprefix(BRAINDECODE)
    by_name = {name.lower(): model for name, model in models_dict.items()}
    if wanted.lower() not in by_name:
        raise CaiaError(f"braindecode has no model '{wanted}'.{suggest(wanted, models_dict)} See its model list.")
    try:
        sizes = {"n_chans": shape.channels, "n_times": shape.samples, "sfreq": shape.rate, "n_outputs": width}
        model = nn.Sequential(by_name[wanted.lower()](**sizes), nn.Flatten())
        with torch.no_grad():
            model.eval()(torch.zeros(2, shape.channels, shape.samples)).view(2, width)
    except Exception as error:  # each model has its own limits, and its own way to state them
        raise CaiaError(
            f"braindecode's {wanted} cannot take {shape.channels} channels of {shape.samples} samples: "
            f"{str(error)[:200].rstrip('.')}. Try a longer window, as with --preset full-second, or another model."
        ) from None
    return model.train()


ENCODERS: dict[str, Callable[[Architecture, int], nn.Module]] = {
    "mlp": lambda shape, width: Projection(shape.channels * shape.samples, width, shape.dropout),
    "tsconv": lambda shape, width: TimeSpaceConvolution(shape.channels, shape.samples, width),
    "atm": lambda shape, width: ChannelAttention(shape.channels, shape.samples, width),
    "ved": lambda shape, width: SpaceThenTime(shape.channels, shape.samples, width, for_eeg=True),
    "ved-meg": lambda shape, width: SpaceThenTime(shape.channels, shape.samples, width, for_eeg=False),
    "ridge": lambda shape, width: nn.Sequential(nn.Flatten(), nn.Linear(shape.channels * shape.samples, width)),
}


def make_encoder(shape: Architecture, width: int) -> nn.Module:
    return ENCODERS.get(shape.encoder, _braindecode)(shape, width)
