"""The contrastive loss, and the boundary loss (the paper's equations 8 to 10)."""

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


class BoundaryLoss(nn.Module):
    """The mean distance by which outlying matched similarities leave their running confidence interval."""

    mean: Tensor
    spread: Tensor

    def __init__(self, confidence: float) -> None:
        super().__init__()
        self.z = NormalDist().inv_cdf((1 + confidence) / 2)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, similarities: Tensor) -> Tensor:
        with torch.no_grad():
            self.mean.lerp_(similarities.mean(), MOMENTUM)
            self.spread.lerp_(similarities.std(), MOMENTUM)
        beyond = ((similarities - self.mean).abs() - self.z * self.spread).relu()
        return beyond.sum() / (beyond > 0).sum().clamp(min=1)
