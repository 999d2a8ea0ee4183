"""Dropout that is cheap on a processor, where PyTorch's draws take a tenth of a training step."""

import math

import torch
from torch import Tensor, nn

LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """Cuts each 64-bit draw into four."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or values.device.type != "cpu":
            return super().forward(values)
        words = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(1 << 63), None)
        draws, dropped = words.view(torch.int16)[: values.numel()].view(values.shape), int(self.p * LEVELS)
        return values * (draws >= dropped - LEVELS // 2).to(values.dtype) * (LEVELS / (LEVELS - dropped))
