"""Writes one subject's model from a shared one: with their own layer, adapted to them, or centred on them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from stages.errors import CaiaError
from stages.features.artifact import PictureRows, picture_rows
from stages.hardware import repeatable_device
from stages.model.brain import BrainDecoder
from stages.model.mixture import Mixture, held_out_log_likelihoods
from stages.preprocess.artifact import Epochs, labelled
from stages.train.artifact import learned_from, load_model, save_learned, save_model
from stages.train.build import about
from stages.train.closed_form import FOLDS, blended, solve
from stages.train.data import TrainingData, code_pictures, split_for_validation, training_epochs
from stages.train.fitting import run
from stages.train.joining import joined, validation_scores
from stages.train.loop import Trainer
from stages.train.settings import TESTED_ON, TrainSettings
from stages.workspace.artifact import Job
from stages.workspace.resuming import SCRATCH

ADAPTATION = {"epochs": 50, "batch_size": 64, "learning_rate": 1e-3, "multi_positive": False, "mixup": False}
OWN_WEIGHTS = (0.0, 0.5, 0.8, 1.0)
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


def _with_own_closed_form(
    shared: list[Mixture], data: TrainingData, pictures: PictureRows, refit: bool
) -> list[Mixture]:
    """Blend everyone's closed form with one of this subject's alone, as far as that helps on their validation."""
    before, after = (model.linear for model in shared)
    assert before and after
    own = solve(data, pictures, refit, before.coder.reduced)
    tried = {weight: blended(before, own.held_out, weight, data, pictures) for weight in OWN_WEIGHTS}
    fits = {
        weight: held_out_log_likelihoods(validation_scores(tried[weight], data, pictures)).sum() for weight in tried
    }
    weight = max(fits, key=fits.__getitem__)
    linear = tried[weight], blended(after, own.final, weight, data, pictures)
    return [replace(model, linear=each) for model, each in zip(shared, linear, strict=True)]


def build_personal(job: Job, settings: TrainSettings, device_name: str) -> dict[str, Any]:
    shared, person, pictures = job.inputs["shared"], job.inputs[TESTED_ON], picture_rows(job.inputs)
    subject, known, repetitions = person.info["subject"], shared.info["trained_on"], person.info["repetitions"]
    labels, channels, calibration, found = learned_from(shared), shared.info["channels"], dict[str, Any](), {}
    (own,) = training_epochs([person], [person], pictures, channels)
    if settings.calibrated:
        own = calibration_set(own, settings.adapt, subject) if settings.adapt else own
        calibration = {"pictures": len(own.images), "trials": round(len(own.images) * repetitions["train"])}
        labels |= labelled(own.images, own.concepts)
    save_learned(job.out, labels)
    final = load_model(shared)
    models = [load_model(shared, held_out=True) if settings.refit else final, final]
    data: TrainingData | None = None
    chosen = () if settings.adapt else shared.info["validation_concepts"]
    # A subject who is left out must stay unseen. One who saw too little keeps everyone's closed form.
    seen = np.isin(np.unique(own.concepts), chosen)
    if settings.adapt or (final.linear and not settings.loso and seen.sum() >= 2 and len(seen) - seen.sum() >= FOLDS):
        data = split_for_validation([own], pictures, channels, person.info["sfreq"], chosen)
    for number, decoder in enumerate(dict.fromkeys(each for model in models[::-1] for each in model.networks), 1):
        keep_one_layer(decoder, known.index(subject) if subject in known else None)
        if data and settings.adapt and decoder.personal is not None:
            codes, device = code_pictures(decoder.coder, pictures, data.feature_rows), repeatable_device(device_name)
            trainer = Trainer(decoder, data, codes, settings.model_copy(update=ADAPTATION), device, [decoder.personal])
            fitted = run(trainer, job.out / SCRATCH / f"checkpoint-{number}.safetensors")
            decoder.cpu().load_state_dict(fitted.weights)
            calibration.setdefault("best", fitted.best)
        if settings.mean_shift:
            group = max(1, min(round(repetitions["test"] / repetitions["train"]), len(own.images) // FEWEST_GROUPS))
            decoder.shift.copy_(mean_shift(decoder, own, pictures, group))
    for linear in (model.linear for model in models if model.linear and settings.mean_shift):
        linear.centre.copy_(torch.from_numpy(own.signals.mean(0)).flatten() @ linear.filters)
    held_out, final = models
    if data and final.linear:
        held_out, final = _with_own_closed_form(models, data, pictures, settings.refit)
        held_out, found["validation"] = joined(held_out, data, pictures)
        final = final.weighted_as(held_out)
    finished = save_model(job.out, final, held_out) | {"calibration": calibration or None}
    return shared.info | about(job.inputs, settings, pictures) | found | finished
