"""Writes a model artifact."""

import logging
import os
import time
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from stages.errors import CaiaError
from stages.features.artifact import Features
from stages.hardware import pick_device
from stages.model.decoder import Architecture, Decoder
from stages.parallel import progress
from stages.train.artifact import WEIGHTS
from stages.train.checkpoint import restore_checkpoint, save_checkpoint
from stages.train.data import TrainingData, code_pictures, load_training, teachers
from stages.train.loop import Trainer
from stages.train.settings import TrainSettings
from stages.workspace.artifact import Job
from stages.workspace.store import SCRATCH

log = logging.getLogger("caia")

CHECKPOINT_SECONDS = 2.0
PICTURES_FOR_AXES = 1024


def fresh_decoder(shape: Architecture, data: TrainingData, features: Features, seed: int) -> Decoder:
    """Its scaling comes from the fitted trials alone, never from validation or test."""
    torch.manual_seed(seed)
    decoder = Decoder(shape)
    power = sum(data.signals[trials].double().square().mean((1, 2)).sum().item() for trials in data.fitted.split(1024))
    if power == 0:
        raise CaiaError("The training epochs are all zero. Check the recordings and --channels.")
    decoder.signal_scale.fill_((power / len(data.fitted)) ** 0.5)
    rows = data.feature_rows[data.pictures[data.fitted].unique().numpy()]
    # Rows are sorted by content hash, so the first ones are a random sample.
    decoder.coder.fit(torch.from_numpy(np.concatenate(list(features.blocks(rows[:PICTURES_FOR_AXES])))))
    return decoder


def build_model(job: Job, settings: TrainSettings, device_name: str) -> dict[str, Any]:
    trained_on = teachers(job.inputs)
    device = pick_device(device_name)
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    features = Features(job.inputs["features"], job.inputs["pictures"])
    data = load_training(job.inputs, features)
    _, channels, samples = data.signals.shape
    chosen = settings.model_dump(include={"bands", "wavelet", "attention", "rank", "width", "dropout"})
    shape = Architecture(channels, samples, trained_on[0].info["sfreq"], features.width, **chosen)
    decoder = fresh_decoder(shape, data, features, settings.seed)
    trainer = Trainer(decoder, data, code_pictures(decoder.coder, features, data.feature_rows), settings, device)

    state, checkpoint = trainer.state, job.out / SCRATCH / "checkpoint.safetensors"
    restore_checkpoint(checkpoint, state)
    log.info(
        "training on %s from epoch %d: %d trials, %d concepts held out",
        *(device, len(state.history) + 1, len(data.fitted), len(data.held_out)),
    )
    saved = time.monotonic()
    with progress("training", settings.epochs, "epoch", len(state.history)) as bar:
        while len(state.history) < settings.epochs:
            trainer.run_epoch()
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, state)
                saved = time.monotonic()
            bar.set_postfix_str(f"best validation top-1 {state.best['validation_top1']:.1%}", refresh=False)
            bar.update()
    (job.out / WEIGHTS).write_bytes(save(state.best_weights))
    return {
        "subject": job.inputs["test"].info["subject"],
        "split": "loso" if settings.loso else "within-subject",
        "trained_on": [artifact.info["subject"] for artifact in trained_on],
        "simulated": any(artifact.info["simulated"] for artifact in [*trained_on, job.inputs["test"]]),
        "channels": data.channels,
        "architecture": asdict(shape),
        "device": device.type,
        "best": state.best,
        "validation_concepts": data.held_out,
        "history": state.history,
    }
