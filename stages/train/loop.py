"""The one training loop of every method."""

import copy
import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from stages.hardware import has_native_bfloat16
from stages.model.architecture import ENCODERS
from stages.model.brain import BrainDecoder
from stages.model.codes import Codes
from stages.train.data import TrainingData
from stages.train.joining import validation_figures
from stages.train.objective import Batch, Objective
from stages.train.settings import TrainSettings

PIXEL_GALLERY = 10  # validating pixel attention takes a pass of the image network for each pair
PROBE_TRIALS = {"cpu": 4, "mps": 16, "cuda": 64}
PATIENT_EPOCHS, PATIENT_STEPS = 6, 60  # training ends after both, without a better validation score
NEWEST_SHARE = 0.25  # of the latest epoch in the averaged weights


@dataclass
class Training:
    """Everything that changes as training goes on."""

    objective: Objective
    optimiser: torch.optim.Optimizer
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    averaged: BrainDecoder | None = None  # a running mean of the weights over epochs, which is what is kept


def best_of(history: list[dict[str, float]]) -> dict[str, float]:
    """Return the best epoch on validation, or without validation the last."""
    # Reciprocal rank uses every query's position, so it is steadier than top-1.
    return max(history, key=lambda epoch: epoch.get("validation_mrr", epoch["epoch"]))


def precision_of(settings: TrainSettings, device: torch.device) -> str:
    """Of the products. Weights and their updates stay in float32. A GPU gains only where it runs an image network."""
    gains = device.type == ("cuda" if settings.blend == "pixels" else "cpu")
    is_ours = settings.encoder in ENCODERS and settings.encoder != "ridge"
    return (
        "bfloat16" if settings.precision == "auto" and gains and is_ours and has_native_bfloat16(device) else "float32"
    )


class Trainer:
    def __init__(
        self,
        decoder: BrainDecoder,
        data: TrainingData,
        codes: Codes,
        settings: TrainSettings,
        device: torch.device,
        only: list[torch.nn.Parameter] | None = None,
    ) -> None:
        """`only` those parameters learn, if given. All else then stays as it is, batch norms included."""
        self.data, self.settings, self.device, self._learns_all = data, settings, device, only is None
        self.signals, self.pictures, self.people = (
            part.to(device) for part in (data.signals, data.pictures, data.people)
        )
        self.codes = Codes(*(part.to(device) for part in codes))
        objective = Objective(decoder, settings, len(data.signals)).to(device)
        optimiser = torch.optim.AdamW(
            only or objective.parameters(),
            settings.learning_rate,
            (settings.momentum, 0.999),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        averaged = copy.deepcopy(decoder).requires_grad_(False) if settings.regularise and only is None else None
        self.state = Training(objective, optimiser, averaged=averaged)
        self._by_picture = settings.multi_positive or settings.mixup
        self._galleries = data.galleries
        if settings.blend == "pixels":  # one picture of each concept from each subject, as the authors validate
            each_pair = settings.attention and settings.protocol != "paired"
            firsts = {int(data.people[gallery[0]]): gallery for gallery in reversed(data.galleries)}.values()
            self._galleries = [
                part
                for gallery in firsts
                for part in gallery.tensor_split(math.ceil(len(gallery) / PIXEL_GALLERY) if each_pair else 1)
            ]

    def _mixed_precision(self, wanted: bool = True) -> torch.autocast:
        rounds = wanted and precision_of(self.settings, self.device) == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=rounds)

    def _batch(self, trials: Tensor, share_codes: bool = False) -> Batch:
        trials = trials.to(self.device)
        pictures = self.pictures[trials]
        rows, columns = pictures.unique(return_inverse=True) if share_codes else (pictures, None)
        signals = self.signals.index_select(0, trials)
        return Batch(trials, signals, self.people[trials], pictures, self.codes.take(rows), columns)

    def _shuffled_batches(self) -> list[Tensor]:
        fitted = self.data.fitted
        steps = min(math.ceil(len(fitted) / self.settings.batch_size), len(fitted) // 2)
        if not self._by_picture:
            return list(fitted[torch.randperm(len(fitted))].tensor_split(steps))
        shown, picture_of = self.data.pictures[fitted].unique(return_inverse=True)
        steps = min(steps, len(shown) // 2)
        step_of = (torch.randperm(len(shown)) % steps)[picture_of]
        return list(fitted[step_of.argsort(stable=True)].split(step_of.bincount().tolist()))

    def seconds_an_epoch(self) -> float:
        """From a few trials on a copy, so that nothing is learned."""
        objective, trials = (
            copy.deepcopy(self.state.objective).train(),
            self.data.fitted[: PROBE_TRIALS[self.device.type]],
        )
        for _ in range(2):  # the first pass warms up
            started = time.perf_counter()
            with self._mixed_precision():
                loss = objective(self._batch(trials))
            loss.backward()
            loss.item()
        again_for_gradients = 4 / 3
        return (time.perf_counter() - started) / len(trials) * len(self.data.fitted) * again_for_gradients

    def run_epoch(self) -> None:
        state = self.state
        # Seeding each epoch afresh lets a resumed run continue without any stored generator.
        seeds = np.random.SeedSequence([self.settings.seed, len(state.history) + 1])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        state.objective.train(self._learns_all)
        losses = []
        for trials in self._shuffled_batches():
            with self._mixed_precision():
                loss = state.objective(self._batch(trials, self._by_picture))
            state.optimiser.zero_grad()
            loss.backward()
            state.optimiser.step()
            losses.append(loss.detach())
        self.end_epoch({"loss": torch.stack(losses).mean().item()})

    @property
    def is_done(self) -> bool:
        history, steps = self.state.history, math.ceil(len(self.data.fitted) / self.settings.batch_size)
        waited = len(history) - best_of(history)["epoch"] if history else 0
        stalled = self.settings.regularise and waited >= max(PATIENT_EPOCHS, PATIENT_STEPS / steps)
        return stalled or len(history) >= self.settings.epochs

    @torch.no_grad()
    def end_epoch(self, figures: dict[str, float]) -> None:
        state, decoder = self.state, self.state.averaged or self.state.objective.decoder
        if state.averaged:
            share = max(NEWEST_SHARE, 2 / (len(state.history) + 2))  # early epochs fade faster
            now = state.objective.decoder.state_dict().values()
            for mean, value in zip(state.averaged.state_dict().values(), now, strict=True):
                mean.lerp_(value, share) if mean.is_floating_point() else mean.copy_(value)
        state.history.append({"epoch": len(state.history) + 1, **figures, **self._validate(decoder.eval())})
        if best_of(state.history) is state.history[-1]:
            state.best_weights = {name: value.to("cpu", copy=True) for name, value in decoder.state_dict().items()}

    def _validate(self, decoder: BrainDecoder) -> dict[str, float]:
        scores = []
        for batch in map(self._batch, self._galleries):
            signals, paired = decoder.align(batch.signals, batch.people), self.settings.protocol == "paired"
            with self._mixed_precision():
                embeddings = decoder.embed(signals).float()
            with self._mixed_precision(self.settings.blend == "pixels"):  # rounded cosines would tie
                scores.append(decoder.compare_embedded(embeddings, decoder.gallery(batch.codes), paired)[0])
        return validation_figures(scores) if scores else {}
