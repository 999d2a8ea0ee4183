"""Writes a model artifact, or the shared model that several are made from."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from stages.features.artifact import picture_rows
from stages.hardware import repeatable_device
from stages.preprocess.artifact import epochs_among
from stages.train.artifact import save_learned, save_weights
from stages.train.data import load_training, teachers
from stages.train.fitting import Fitted, fit
from stages.train.loop import precision_of
from stages.train.settings import ALTERNATIVES, TESTED_ON, TrainSettings
from stages.workspace.artifact import Artifact, Job
from stages.workspace.resuming import SCRATCH

log = logging.getLogger("caia")


def _choose_parts(
    settings: TrainSettings, fit_with: Callable[[TrainSettings], Fitted]
) -> tuple[TrainSettings, Fitted, list[dict[str, Any]]]:
    """Changes one part at a time, and keeps the change if validation improves."""
    best, tried = fit_with(settings), []
    for part in settings.choose:
        name = part.replace("-", "_")
        now = getattr(settings, name)
        value = next(value for value in ALTERNATIVES[part] if value != now)
        other = settings.model_copy(update={name: value})
        fitted = fit_with(other)
        scores = {str(now): best.best["validation_mrr"], str(value): fitted.best["validation_mrr"]}
        if scores[str(value)] > scores[str(now)]:
            settings, best = other, fitted
        tried.append({"part": part, "validation_mrr": scores, "chosen": getattr(settings, name)})
        log.info("validation chose %s %s", part, getattr(settings, name))
    return settings, best, tried


def about(inputs: Mapping[str, Artifact], settings: TrainSettings) -> dict[str, Any]:
    return {
        "subject": inputs[TESTED_ON].info["subject"] if TESTED_ON in inputs else None,
        "split": settings.split,
        "protocol": settings.scored_as,
        "trained_on": [artifact.info["subject"] for artifact in teachers(inputs)],
        "simulated": any(artifact.info["simulated"] for artifact in epochs_among(inputs)),
    }


def build_model(
    job: Job, settings: TrainSettings, device_name: str, clip_weights: Callable[[], Path | None]
) -> dict[str, Any]:
    device, pictures = repeatable_device(device_name), picture_rows(job.inputs)
    data, weights, runs = load_training(job.inputs, pictures), clip_weights(), count(1)

    def fit_with(settings: TrainSettings) -> Fitted:
        checkpoint = job.out / SCRATCH / f"checkpoint-{next(runs)}.safetensors"
        return fit(settings, data, pictures, device, checkpoint, weights)

    save_learned(job.out, data.labels)
    chosen, first, tried = _choose_parts(settings, fit_with)
    save_weights(job.out, 0, first.weights)
    for member in range(1, settings.ensemble):
        # Not seed + 1, so that ensembles of neighbouring seeds share no member.
        seed = int(np.random.SeedSequence([settings.seed, 0, member]).generate_state(1)[0])
        save_weights(job.out, member, fit_with(chosen.model_copy(update={"seed": seed})).weights)
    return about(job.inputs, settings) | {
        "channels": data.channels,
        "architecture": asdict(first.shape),
        "device": device.type,
        "precision": precision_of(settings, device),
        "best": first.best,
        "tried": tried,
        "validation_concepts": data.held_out,
        "history": first.history,
    }
