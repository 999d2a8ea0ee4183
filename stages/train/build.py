"""Writes a model artifact, or the shared model that several are made from."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stages.features.artifact import PictureRows, picture_rows
from stages.hardware import repeatable_device
from stages.model.architecture import LINEAR
from stages.model.mixture import Mixture
from stages.preprocess.artifact import epochs_among
from stages.train.artifact import save_learned, save_model
from stages.train.closed_form import solve
from stages.train.data import copies_left_out, load_training, teachers
from stages.train.fitting import Fitted, NetworkFitter
from stages.train.joining import joined
from stages.train.loop import best_of, precision_of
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


def about(inputs: Mapping[str, Artifact], settings: TrainSettings, pictures: PictureRows) -> dict[str, Any]:
    return {
        "subject": inputs[TESTED_ON].info["subject"] if TESTED_ON in inputs else None,
        "split": settings.split,
        "protocol": settings.scored_as,
        "trained_on": [artifact.info["subject"] for artifact in teachers(inputs)],
        "copies_left_out": copies_left_out(inputs, pictures),
        "simulated": any(artifact.info["simulated"] for artifact in epochs_among(inputs)),
    }


def _seeds(settings: TrainSettings) -> list[int]:
    """Return one for each network. They are not seed + 1, so that ensembles of neighbouring seeds share no member."""
    later = (np.random.SeedSequence([settings.seed, 0, member]) for member in range(1, settings.ensemble))
    return [settings.seed, *(int(each.generate_state(1)[0]) for each in later)]


def build_model(
    job: Job, settings: TrainSettings, device_name: str, clip_weights: Callable[[], Path | None]
) -> dict[str, Any]:
    device, pictures = repeatable_device(device_name), picture_rows(job.inputs)
    data, weights = load_training(job.inputs, pictures), clip_weights()
    save_learned(job.out, data.labels)
    solved = solve(data, pictures, settings.refit and settings.decoder != "network") if settings.solves else None
    fitter = NetworkFitter(data, pictures, device, job.out / SCRATCH, weights, solved)
    members, fits, tried = list[TrainSettings](), list[Fitted](), list[dict[str, Any]]()
    if settings.decoder != LINEAR:
        chosen, first, tried = _choose_parts(settings, fitter.fit)
        members = [chosen.model_copy(update={"seed": seed}) for seed in _seeds(settings)]
        fits = [first, *map(fitter.fit, members[1:])]
    held_out = final = Mixture([fitted.decoder() for fitted in fits])
    found: dict[str, Any] = {}
    if solved and settings.decoder != "network":
        held_out, validation = joined(replace(held_out, linear=solved.held_out), data, pictures)
        final = replace(final, linear=solved.final).weighted_as(held_out)
        found = {"validation": validation, "closed_form": solved.summary}
    # A network without weight never runs, unless one subject of a shared model gives it some.
    if settings.refit and (final.network_weight or settings.joint):
        again = (fitter.fit(member, int(fitted.best["epoch"])) for member, fitted in zip(members, fits, strict=True))
        final = replace(final, networks=[fitted.decoder() for fitted in again])
    history = fits[0].history if fits else [{"epoch": 1} | found["validation"][LINEAR]]
    return about(job.inputs, settings, pictures) | {
        "channels": data.channels,
        **save_model(job.out, final, held_out),
        "device": device.type if fits else "cpu",
        "precision": precision_of(settings, device) if fits else "float32",
        "best": best_of(history),
        "tried": tried,
        "validation_concepts": data.held_out,
        "history": history,
        **found,
    }
