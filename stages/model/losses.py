"""The contrastive losses, the boundary loss (the paper's equations 8 to 10), and UBP's rule for outliers."""

from statistics import NormalDist

import torch
from torch import Tensor, nn

MOMENTUM = 0.1


def contrastive_loss(logits: Tensor, pictures: Tensor) -> Tensor:
    """Symmetric cross-entropy. Another row that shows the same picture is no wrong answer."""
    answers = torch.arange(len(logits), device=logits.device)
    twins = (pictures[:, None] == pictures) & (answers[:, None] != answers)
    logits = logits.masked_fill(twins, -torch.inf)
    return -(logits.log_softmax(1).diagonal().mean() + logits.log_softmax(0).diagonal().mean()) / 2


def multi_positive_loss(logits: Tensor, pictures: Tensor) -> Tensor:
    """The same, but every row that shows the same picture is a right answer."""
    right = (pictures[:, None] == pictures).to(logits.dtype)
    return -((logits.log_softmax(1) + logits.log_softmax(0)) * right / right.sum(1)).sum() / (2 * len(logits))


def _z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


class UncertaintyRule(nn.Module):
    """A trial that matches its picture unusually badly gets the blurrier copy in the next epoch.

    UBP also means to sharpen the best matches, but its code gives them the usual kernel.
    """

    memory: Tensor
    blurrier: Tensor

    def __init__(self, trials: int, confidence: float) -> None:
        super().__init__()
        self.z = _z(confidence)
        self.register_buffer("memory", torch.ones(trials))
        self.register_buffer("blurrier", torch.zeros(trials, dtype=torch.bool))

    def views_of(self, trials: Tensor, views: Tensor) -> Tensor:
        return torch.where(self.blurrier[trials, None, None], views[:, 1:], views[:, :1])

    @torch.no_grad()
    def observe(self, trials: Tensor, matched: Tensor) -> None:
        self.memory[trials] = memory = self.memory[trials].lerp(matched, 0.3)
        self.blurrier[trials] = matched < memory.mean() - self.z * memory.std()


class BoundaryLoss(nn.Module):
    """The mean distance by which outlying matched similarities leave their running confidence interval."""

    mean: Tensor
    spread: Tensor

    def __init__(self, confidence: float) -> None:
        super().__init__()
        self.z = _z(confidence)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, similarities: Tensor) -> Tensor:
        with torch.no_grad():
            self.mean.lerp_(similarities.mean(), MOMENTUM)
            self.spread.lerp_(similarities.std(), MOMENTUM)
        beyond = ((similarities - self.mean).abs() - self.z * self.spread).relu()
        return beyond.sum() / (beyond > 0).sum().clamp(min=1)
