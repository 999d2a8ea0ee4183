"""A whole model: the networks' mean score and the closed form's, in a proportion chosen on held-out concepts."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from stages.model.brain import BrainDecoder
from stages.model.closed_form import LinearDecoder

Member = BrainDecoder | LinearDecoder

WEIGHTS = [step / 10 for step in range(11)]
INVERSE_TEMPERATURES = torch.logspace(-1.5, 1.3, 29)  # per standard deviation of the scores
STANDARD_ERRORS = 2  # by which the network must help, as its best epoch was chosen on the same trials


@dataclass(frozen=True)
class Mixture:
    networks: Sequence[BrainDecoder]
    linear: LinearDecoder | None = None
    network_weight: float = 1

    @property
    def members(self) -> list[Member]:
        return [*self.networks, *([self.linear] if self.linear else [])]

    def in_use(self) -> "Mixture":
        """Return it without a part whose weight is zero, which need not run."""
        weight = self.network_weight
        return Mixture(self.networks if weight > 0 else [], self.linear if weight < 1 else None, weight)

    def weighted_as(self, other: "Mixture") -> "Mixture":
        """Return it with the other's weight, and give its closed form the other's scale."""
        if self.linear and other.linear:
            self.linear.score_scale.copy_(other.linear.score_scale)
        return Mixture(self.networks, self.linear, other.network_weight)

    @property
    def weights(self) -> dict[str, float]:
        return {"linear": round(1 - self.network_weight, 6), "network": self.network_weight}

    def parts(self, scores: Sequence[Tensor]) -> dict[str, Tensor]:
        """Turn the scores of the `members` into those of each part."""
        linear = {"linear": scores[-1]} if self.linear else {}
        return linear | ({"network": torch.stack([*scores[: len(self.networks)]]).mean(0)} if self.networks else {})

    def join(self, scores: Sequence[Tensor]) -> Tensor:
        first, *others = self.parts(scores).values()
        return torch.lerp(first, others[0], self.network_weight) if others else first


def held_out_log_likelihoods(galleries: Sequence[Tensor]) -> Tensor:
    """Return each query's log probability of its own picture, under the softmax that suits these scores best."""
    deviation = torch.cat([scores.std(1) for scores in galleries]).mean().clamp(min=1e-12)
    factors = INVERSE_TEMPERATURES[:, None, None] / deviation
    each = torch.cat([(factors * scores).log_softmax(2).diagonal(dim1=1, dim2=2) for scores in galleries], 1)
    return each[each.sum(1).argmax()]


def choose_weight(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    """Return the second decoder's weight, from both decoders' score matrices on held-out trials.

    It is zero unless the mixture beats the first decoder by more than chance would.
    """
    tried = [
        held_out_log_likelihoods([torch.lerp(*pair, weight) for pair in zip(first, second, strict=True)])
        for weight in WEIGHTS
    ]
    best = int(torch.stack(tried).sum(1).argmax())
    gains = tried[best] - tried[0]
    return WEIGHTS[best] if gains.mean() > STANDARD_ERRORS * gains.std() / len(gains) ** 0.5 else 0.0
