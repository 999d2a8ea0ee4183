"""The training loop."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from stages.model.codes import Codes
from stages.model.decoder import Decoder
from stages.model.losses import BoundaryLoss, contrastive_loss
from stages.model.ranks import Ranks
from stages.train.data import TrainingData
from stages.train.settings import TrainSettings


class Objective(nn.Module):
    """The paper's equation 14."""

    def __init__(self, decoder: Decoder, settings: TrainSettings) -> None:
        super().__init__()
        self.decoder, self.settings = decoder, settings
        self.boundary = BoundaryLoss(settings.confidence)

    def forward(self, signals: Tensor, codes: Codes, pictures: Tensor) -> Tensor:
        cosines, lengths = self.decoder(signals, codes)
        similarities = self.decoder.logit_scale() * cosines
        # With the image network frozen, the brain vector keeps its length, which acts as a temperature.
        loss = contrastive_loss(similarities * lengths, pictures)
        if self.settings.boundary:
            loss = loss + self.settings.boundary_weight * self.boundary(similarities.diagonal())
        if self.decoder.bands:
            loss = loss + self.settings.entropy_weight * self.decoder.bands.entropy()
        return loss


@dataclass
class Training:
    """Everything that changes as training goes on."""

    objective: Objective
    optimiser: torch.optim.Optimizer
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> dict[str, float]:
        # Reciprocal rank uses every query's position, so it is steadier than top-1.
        return max(self.history, key=lambda epoch: epoch["validation_mrr"])


class Trainer:
    def __init__(
        self,
        decoder: Decoder,
        data: TrainingData,
        codes: Codes,
        settings: TrainSettings,
        device: torch.device,
    ) -> None:
        self.data, self.settings, self.device = data, settings, device
        self.signals, self.pictures = data.signals.to(device), data.pictures.to(device)
        self.codes = Codes(*(part.to(device) for part in codes))
        objective = Objective(decoder, settings).to(device)
        optimiser = torch.optim.AdamW(
            objective.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.state = Training(objective, optimiser)

    def _batch(self, trials: Tensor) -> tuple[Tensor, Codes, Tensor]:
        trials = trials.to(self.device)
        pictures = self.pictures[trials]
        return self.signals.index_select(0, trials), self.codes.take(pictures), pictures

    def run_epoch(self) -> None:
        state, fitted = self.state, self.data.fitted
        epoch = len(state.history) + 1
        # Seeding each epoch afresh lets a resumed run continue without any stored generator.
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, epoch]).generate_state(1)[0]))
        state.objective.train()
        steps = min(-(-len(fitted) // self.settings.batch_size), len(fitted) // 2)
        losses = []
        for trials in fitted[torch.randperm(len(fitted))].tensor_split(steps):
            loss = state.objective(*self._batch(trials))
            state.optimiser.zero_grad()
            loss.backward()
            state.optimiser.step()
            losses.append(loss.detach())
        state.history.append({"epoch": epoch, "loss": torch.stack(losses).mean().item(), **self._validate()})
        if state.best["epoch"] == epoch:
            weights = state.objective.decoder.state_dict()
            state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        decoder = self.state.objective.decoder.eval()
        ranks = [Ranks.of(decoder(*self._batch(gallery)[:2])[0].cpu().numpy()) for gallery in self.data.galleries]
        return {
            "validation_top1": float(np.concatenate([gallery.top(1) for gallery in ranks]).mean()),
            "validation_mrr": float(np.concatenate([gallery.reciprocal() for gallery in ranks]).mean()),
        }
