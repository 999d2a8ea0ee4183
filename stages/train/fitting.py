"""Takes one decoder from fresh weights to its best epoch."""

import logging
import time
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stages.errors import CaiaError
from stages.features.artifact import PictureRows
from stages.model.architecture import Architecture
from stages.model.brain import BrainDecoder
from stages.model.codes import Codes
from stages.model.pixels import SMALL_WIDTH
from stages.model.ridge import Ridge
from stages.parallel import duration, progress
from stages.train.artifact import make_decoder
from stages.train.checkpoint import restore_checkpoint, save_checkpoint
from stages.train.data import TrainingData, code_pictures
from stages.train.loop import Trainer, best_of
from stages.train.settings import TrainSettings

log = logging.getLogger("caia")

CHECKPOINT_SECONDS = 10.0
PICTURES_FOR_AXES = 1024
CLIP_WIDTH = 1024


@dataclass(frozen=True)
class Fitted:
    shape: Architecture
    history: list[dict[str, float]]
    weights: dict[str, Tensor]

    @property
    def best(self) -> dict[str, float]:
        return best_of(self.history)


def _architecture(settings: TrainSettings, data: TrainingData, pictures: PictureRows) -> Architecture:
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
    people = int(data.people.max()) + 1 if settings.joint else 0
    return Architecture(channels, samples, data.rate, width, regions, views, people, **chosen)


def fresh_decoder(
    settings: TrainSettings, data: TrainingData, pictures: PictureRows, clip_weights: Path | None
) -> BrainDecoder:
    """Its scaling comes from the fitted trials alone, never from validation or test."""
    torch.manual_seed(settings.seed)
    decoder = make_decoder(_architecture(settings, data, pictures), clip_weights)
    power = sum(data.signals[trials].double().square().mean((1, 2)).sum().item() for trials in data.fitted.split(1024))
    if power == 0:
        raise CaiaError("The training epochs are all zero. Check the recordings and --channels.")
    decoder.signal_scale.fill_((power / len(data.fitted)) ** 0.5)
    if settings.blend != "pixels":
        rows = data.feature_rows[data.pictures[data.fitted].unique().numpy()]
        # Rows are sorted by content hash, so the first ones are a random sample.
        decoder.coder.fit(torch.from_numpy(np.concatenate(list(pictures.blocks(rows[:PICTURES_FOR_AXES])))))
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
        while len(state.history) < settings.epochs:
            trainer.run_epoch()
            if (started := time.monotonic()) >= due:
                save_checkpoint(checkpoint, state)
                # A large model is saved less often, so that this never takes over 2% of the time.
                due = time.monotonic() + CHECKPOINT_SECONDS * max(1, 5 * (time.monotonic() - started))
            bar.set_postfix_str(f"best validation top-1 {best_of(state.history)['validation_top1']:.1%}", refresh=False)
            bar.update()
    return Fitted(state.objective.decoder.shape, state.history, state.best_weights)


def fit(
    settings: TrainSettings,
    data: TrainingData,
    pictures: PictureRows,
    device: torch.device,
    checkpoint: Path,
    clip_weights: Path | None,
) -> Fitted:
    decoder = fresh_decoder(settings, data, pictures, clip_weights)
    codes = code_pictures(decoder.coder, pictures, data.feature_rows)
    if settings.encoder != "ridge":
        return run(Trainer(decoder, data, codes, settings, device), checkpoint)
    _solve_ridge(decoder, data, codes)
    trainer = Trainer(decoder, data, codes, settings, device, only=[decoder.raw_logit_scale])
    trainer.end_epoch({})
    return Fitted(decoder.shape, trainer.state.history, trainer.state.best_weights)
