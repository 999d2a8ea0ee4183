"""Writes one subject's model from a shared one: with their own layer, adapted to them, or centred on them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from stages.errors import CaiaError
from stages.features.artifact import PictureRows, picture_rows
from stages.hardware import repeatable_device
from stages.model.brain import BrainDecoder
from stages.preprocess.artifact import Epochs, labelled
from stages.train.artifact import learned_from, load_ensemble, save_learned, save_weights
from stages.train.build import about
from stages.train.data import TrainingData, code_pictures, split_for_validation, training_epochs
from stages.train.fitting import run
from stages.train.loop import Trainer
from stages.train.settings import TESTED_ON, TrainSettings
from stages.workspace.artifact import Job
from stages.workspace.resuming import SCRATCH

ADAPTATION = {"epochs": 50, "batch_size": 64, "learning_rate": 1e-3, "multi_positive": False, "mixup": False}
SHIFT_RESPONSES, SHIFT_PICTURES = 50, 1024
FEWEST_GROUPS = 10  # that share no response, or the mean would keep their noise


def calibration_set(epochs: Epochs, count: int, subject: str) -> Epochs:
    """The same draw for every seed, and a larger one holds the smaller."""
    if count > len(epochs.images):
        raise CaiaError(f"{subject} has {len(epochs.images)} training pictures, not {count}. Lower --adapt.")
    return epochs.only(np.random.default_rng(0).permutation(len(epochs.images)) < count)


def keep_one_layer(decoder: BrainDecoder, person: int | None) -> None:
    """A new person starts from the mean of the others'."""
    if decoder.personal is not None:
        layers = decoder.personal.data
        decoder.personal = nn.Parameter(layers.mean(0, keepdim=True) if person is None else layers[[person]])
        decoder.shape = replace(decoder.shape, people=1)


@torch.no_grad()
def mean_shift(decoder: BrainDecoder, own: Epochs, pictures: PictureRows, group: int) -> torch.Tensor:
    """From the mean unit brain vector to the mean unit picture vector.

    That mean depends on the noise, so responses to different pictures are averaged until they are as clean as a query.
    """
    random = np.random.default_rng(0)
    groups = (random.permutation(len(own.signals))[:group] for _ in range(SHIFT_RESPONSES))
    responses = torch.from_numpy(np.stack([own.signals[rows].mean(0) for rows in groups]))
    brain = decoder.brain_map(decoder.embed(decoder.align(responses)))
    codes = code_pictures(decoder.coder, pictures, np.unique(pictures.rows_of(own.images))[:SHIFT_PICTURES])
    return nn.functional.normalize(decoder.gallery(codes).even).mean(0) - nn.functional.normalize(brain).mean(0)


def build_personal(job: Job, settings: TrainSettings, device_name: str) -> dict[str, Any]:
    shared, person, pictures = job.inputs["shared"], job.inputs[TESTED_ON], picture_rows(job.inputs)
    subject, known, repetitions = person.info["subject"], shared.info["trained_on"], person.info["repetitions"]
    calibration: dict[str, Any] = {}
    data: TrainingData | None = None
    labels = learned_from(shared)
    if settings.calibrated:
        (own,) = training_epochs([person], [person], pictures, shared.info["channels"])
        own = calibration_set(own, settings.adapt, subject) if settings.adapt else own
        calibration = {"pictures": len(own.images), "trials": round(len(own.images) * repetitions["train"])}
        labels |= labelled(own.images, own.concepts)
    save_learned(job.out, labels)
    if settings.adapt:
        data = split_for_validation([own], pictures, shared.info["channels"], person.info["sfreq"])
    for member, decoder in enumerate(load_ensemble(shared)):
        keep_one_layer(decoder, known.index(subject) if subject in known else None)
        if data and decoder.personal is not None:
            codes, device = code_pictures(decoder.coder, pictures, data.feature_rows), repeatable_device(device_name)
            trainer = Trainer(decoder, data, codes, settings.model_copy(update=ADAPTATION), device, [decoder.personal])
            fitted = run(trainer, job.out / SCRATCH / f"checkpoint-{member + 1}.safetensors")
            decoder.cpu().load_state_dict(fitted.weights)
            calibration.setdefault("best", fitted.best)
        if settings.mean_shift:
            group = max(1, min(round(repetitions["test"] / repetitions["train"]), len(own.images) // FEWEST_GROUPS))
            decoder.shift.copy_(mean_shift(decoder, own, pictures, group))
        save_weights(job.out, member, decoder.state_dict())
    finished = {"architecture": asdict(decoder.shape), "calibration": calibration or None}
    return shared.info | about(job.inputs, settings) | finished
