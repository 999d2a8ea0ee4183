"""The brain encoder of the paper and of UBP."""

from torch import Tensor, nn

WIDTH = 1024


class BrainEncoder(nn.Module):
    def __init__(self, channels: int, samples: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Linear(channels * samples, WIDTH)
        self.residual = nn.Sequential(nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.Dropout(dropout))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, signals: Tensor) -> Tensor:
        projected = self.project(signals.flatten(1))
        return self.norm(projected + self.residual(projected))
