"""The loss of a batch: the paper's equation 14, and what other methods put in its place."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from stages.model.brain import BrainDecoder
from stages.model.codes import Codes
from stages.model.losses import BoundaryLoss, UncertaintyRule, contrastive_loss, multi_positive_loss
from stages.train.settings import TrainSettings


class Batch(NamedTuple):
    trials: Tensor
    signals: Tensor
    people: Tensor
    pictures: Tensor
    codes: Codes
    columns: Tensor | None = None  # each trial's row of `codes`, where trials share rows


def subject_mixup(signals: Tensor, pictures: Tensor) -> Tensor:
    """Each row with a random other row of its picture, in a Beta(1/2, 1/2) proportion."""
    others = (pictures[:, None] == pictures) * (1 + torch.rand(len(pictures), len(pictures), device=signals.device))
    partners = others.fill_diagonal_(0.5).argmax(1)
    own = (torch.pi / 2 * torch.rand(len(signals), 1, 1, device=signals.device)).sin().square()
    return torch.lerp(signals.index_select(0, partners), signals, own)


class Objective(nn.Module):
    def __init__(self, decoder: BrainDecoder, settings: TrainSettings, trials: int) -> None:
        super().__init__()
        self.decoder, self.settings = decoder, settings
        self.boundary = BoundaryLoss(settings.confidence)
        self.uncertainty = UncertaintyRule(trials, settings.confidence) if settings.fusion == "uncertainty" else None

    def _sampled_pairs(self, trials: Tensor) -> Tensor | None:
        """Each query's own picture and the next few in the batch, which is in random order."""
        settings = self.settings
        if settings.blend != "pixels" or not settings.attention or settings.protocol == "paired":
            return None
        rows = torch.arange(len(trials), device=trials.device)
        return (rows - rows[:, None]) % len(rows) <= settings.negatives

    def forward(self, batch: Batch) -> Tensor:
        decoder, settings, codes = self.decoder, self.settings, batch.codes
        signals, pairs = decoder.align(batch.signals, batch.people), self._sampled_pairs(batch.trials)
        if settings.mixup:
            signals = subject_mixup(signals, batch.pictures)
        if self.uncertainty:
            codes = codes._replace(base=self.uncertainty.views_of(batch.trials, codes.base))
        cosines, lengths = decoder.compare(signals, decoder.gallery(codes), settings.protocol == "paired", pairs)
        cosines = (cosines if batch.columns is None else cosines.index_select(1, batch.columns)).float()
        similarities = decoder.logit_scale() * cosines
        # With the image network frozen, the brain vector can keep its length, which acts as a temperature.
        logits = similarities if settings.normalise == "both" else similarities * lengths
        if self.uncertainty:
            self.uncertainty.observe(batch.trials, logits.diagonal())
        if pairs is not None:
            logits = logits.masked_fill(~pairs, -torch.inf)
        loss = (multi_positive_loss if settings.multi_positive else contrastive_loss)(logits, batch.pictures)
        if settings.boundary:
            loss = loss + settings.boundary_weight * self.boundary(similarities.diagonal())
        if decoder.bands:
            loss = loss + settings.entropy_weight * decoder.bands.entropy()
        return loss
