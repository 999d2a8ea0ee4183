"""Takes one decoder from fresh weights to its best epoch."""

import logging
import math
import time
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stages.errors import CaiaError
from stages.features.artifact import PictureRows
from stages.model.architecture import Architecture
from stages.model.brain import BrainDecoder
from stages.model.codes import Codes
from stages.model.components import ComponentCoder
from stages.model.pixels import SMALL_WIDTH
from stages.model.ridge import Ridge
from stages.model.spatiotemporal import FocusedInput
from stages.parallel import duration, progress
from stages.train.artifact import make_decoder, restored
from stages.train.checkpoint import restore_checkpoint, save_checkpoint
from stages.train.closed_form import Solved
from stages.train.data import TrainingData, code_pictures
from stages.train.loop import Trainer, best_of
from stages.train.settings import TrainSettings

log = logging.getLogger("caia")

CHECKPOINT_SECONDS = 10.0
PICTURES_FOR_AXES, PICTURES_FOR_REDUCED_AXES, TRIALS_FOR_SCALE = 1024, 256, 1024
# With as many components as pictures, the picture map could learn every training picture by heart.
PICTURES_A_COMPONENT, COMPONENTS = 8, (16, 1024)
REGION_RANK = 32
COMPONENT_SCALE = 16  # their vector has about unit length, and a fresh layer expects entries of about 1
CLIP_WIDTH = 1024


@dataclass(frozen=True)
class Fitted:
    shape: Architecture
    history: list[dict[str, float]]
    weights: dict[str, Tensor]

    @property
    def best(self) -> dict[str, float]:
        return best_of(self.history)

    def decoder(self) -> BrainDecoder:
        return restored(self.shape, self.weights)


def _architecture(
    settings: TrainSettings, data: TrainingData, pictures: PictureRows, solved: Solved | None
) -> Architecture:
    _, channels, samples = data.signals.shape
    if settings.blend == "pixels":
        views, regions, width = 2, 1, SMALL_WIDTH if settings.image_network == "small" else CLIP_WIDTH
    else:
        views, regions, width = pictures.shape
        if regions == 1 and settings.attention:
            raise CaiaError(
                "Attention weighs the regions of a picture, and these features have only one. "
                "Train with --fusion linear or centre, or run 'caia features' with a middle layer and a --grid above 1."
            )
    chosen = settings.model_dump(include={part.name for part in fields(Architecture)})
    chosen["bands"] &= samples > 1
    if solved and settings.regions == "weighted":
        chosen |= {"layer_widths": pictures.layer_widths, "sharp": pictures.has_sharp}
        components = int(np.clip(len(data.feature_rows) // PICTURES_A_COMPONENT, *COMPONENTS))
        chosen |= {"components": min(components, solved.directions.shape[1]), "rank": min(settings.rank, REGION_RANK)}
    people = int(data.people.max()) + 1 if settings.joint else 0
    return Architecture(channels, samples, data.rate, width, regions, views, people, **chosen)


@torch.no_grad()
def fresh_decoder(
    settings: TrainSettings,
    data: TrainingData,
    pictures: PictureRows,
    clip_weights: Path | None,
    solved: Solved | None = None,
) -> BrainDecoder:
    """Its scaling comes from the fitted trials alone, never from validation or test."""
    torch.manual_seed(settings.seed)
    decoder = make_decoder(_architecture(settings, data, pictures, solved), clip_weights)
    power = sum(data.signals[trials].double().square().mean((1, 2)).sum().item() for trials in data.fitted.split(1024))
    decoder.signal_scale.fill_((power / len(data.fitted)) ** 0.5)
    if solved and isinstance(decoder.focus, FocusedInput):
        sample = data.fitted[:: math.ceil(len(data.fitted) / TRIALS_FOR_SCALE)]
        decoder.focus.fit(data.signals[sample] / decoder.signal_scale, solved.focus, solved.strength)
        if decoder.bands:
            decoder.bands.fit(*solved.time_covariances, solved.strength)
    sampled = PICTURES_FOR_AXES
    if solved and isinstance(decoder.coder, ComponentCoder):
        decoder.coder.reduced.load_state_dict(solved.final.coder.reduced.state_dict())
        decoder.coder.directions.copy_(solved.directions[:, : decoder.shape.components] * COMPONENT_SCALE)
        sampled = PICTURES_FOR_REDUCED_AXES
    if settings.blend != "pixels":
        rows = data.feature_rows[data.pictures[data.fitted].unique().numpy()]
        # Rows are sorted by content hash, so the first ones are a random sample.
        decoder.coder.fit(torch.from_numpy(np.concatenate(list(pictures.blocks(rows[:sampled])))))
    return decoder


@torch.no_grad()
def _solve_ridge(decoder: BrainDecoder, data: TrainingData, codes: Codes) -> None:
    signals = decoder.align(data.signals[data.fitted])
    ridge = Ridge(
        decoder.static(signals) if decoder.static else signals, codes.base[data.pictures[data.fitted], 0].float()
    )
    weight, bias = decoder.encoder.parameters()
    weight.copy_(ridge.weights.T)
    bias.copy_(-ridge.signal_mean @ ridge.weights)


def run(trainer: Trainer, checkpoint: Path) -> Fitted:
    """From the checkpoint, if there is one."""
    state, settings, data = trainer.state, trainer.settings, trainer.data
    restore_checkpoint(checkpoint, state)
    if remaining := settings.epochs - len(state.history):
        log.info(
            "training on %s from epoch %d: %d trials, %d concepts held out",
            *(trainer.device, len(state.history) + 1, len(data.fitted), len(data.held_out)),
        )
    if remaining and settings.blend == "pixels":
        log.info("expected time: %s", duration(remaining * trainer.seconds_an_epoch()))
    due = time.monotonic() + CHECKPOINT_SECONDS
    with progress("training", settings.epochs, "epoch", len(state.history)) as bar:
        while not trainer.is_done:
            trainer.run_epoch()
            if (started := time.monotonic()) >= due:
                save_checkpoint(checkpoint, state)
                # A large model is saved less often, so that this never takes over 2% of the time.
                due = time.monotonic() + CHECKPOINT_SECONDS * max(1, 5 * (time.monotonic() - started))
            if data.galleries:
                top1 = best_of(state.history)["validation_top1"]
                bar.set_postfix_str(f"best validation top-1 {top1:.1%}", refresh=False)
            bar.update()
    return Fitted(state.objective.decoder.shape, state.history, state.best_weights)


class NetworkFitter:
    """Fits any number of networks to one model's data. Each has a checkpoint of its own in `scratch`."""

    def __init__(
        self,
        data: TrainingData,
        pictures: PictureRows,
        device: torch.device,
        scratch: Path,
        clip_weights: Path | None,
        solved: Solved | None,
    ) -> None:
        self._data, self._pictures, self._device, self._scratch = data, pictures, device, scratch
        self._clip_weights, self._solved, self._runs = clip_weights, solved, count(1)
        self._codes: dict[Architecture, Codes] = {}

    def fit(self, settings: TrainSettings, epochs_with_validation: int | None = None) -> Fitted:
        """Train to the best epoch on validation, or else on all trials for this many epochs."""
        data, checkpoint = self._data, self._scratch / f"checkpoint-{next(self._runs)}.safetensors"
        decoder = fresh_decoder(settings, data, self._pictures, self._clip_weights, self._solved)
        if decoder.shape not in self._codes:  # they do not depend on the seed, and take a pass over all features
            self._codes = {decoder.shape: code_pictures(decoder.coder, self._pictures, data.feature_rows)}
        codes = self._codes[decoder.shape]
        if epochs_with_validation:
            data, settings = data.with_validation(), settings.model_copy(update={"epochs": epochs_with_validation})
        if settings.encoder != "ridge":
            return run(Trainer(decoder, data, codes, settings, self._device), checkpoint)
        _solve_ridge(decoder, data, codes)
        trainer = Trainer(decoder, data, codes, settings, self._device, only=[decoder.raw_logit_scale])
        trainer.end_epoch({})
        return Fitted(decoder.shape, trainer.state.history, trainer.state.best_weights)
