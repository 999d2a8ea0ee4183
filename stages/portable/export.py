"""Puts a trained model, and the networks that its pictures went through, into a folder of the user's."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.features.backbones import TIMM
from stages.pipeline.afterwards import inputs_of
from stages.pipeline.choices import Choices
from stages.pipeline.origins import source_of
from stages.pipeline.sources import Sources
from stages.portable.build import build_from_epochs, build_portable, whitener_of
from stages.portable.card import Card
from stages.portable.folder import read_model, require_room, write_model
from stages.preprocess.recorded import describes_recordings
from stages.preprocess.settings import PreprocessSettings
from stages.saliency.backends import U2NET
from stages.weights.loading import read_tensors
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.outputs import Outputs
from stages.workspace.store import Workspace

log = logging.getLogger("caia")


def _portable_step(workspace: Workspace, choices: Choices, model: Artifact, day: int | None) -> Step:
    def build(job: Job) -> dict[str, Any]:
        inputs = inputs_of(workspace, model)
        return build_portable(job, inputs, *source_of(workspace, choices, inputs["test"]), day)

    return Step("portable", 1, build, model.manifest.label, {"day": day}, {"model": model}, model.manifest.files)


def _portable(workspace: Workspace, choices: Choices, model: Artifact, day: int | None) -> Artifact:
    """From the recordings where they are there, and else from what the epochs kept of them."""
    step = _portable_step(workspace, choices, model, day)
    try:
        return workspace.ensure(step)
    except AbsentError:
        inputs = inputs_of(workspace, model)
        if not describes_recordings(inputs["test"]):
            raise
    log.info("the recordings are gone or have changed; calibrating on the stored averages and their noise")
    stored = partial(build_from_epochs, inputs=inputs, day=day)
    return workspace.ensure(replace(step, build=stored, settings={"day": day, "trials": "averages and noise"}))


def _network(workspace: Workspace, choices: Choices, card: Card, stage: str) -> dict[str, Tensor]:
    """From the user's own file if training read one, and else from the hub."""
    digest, name = card.pictures.networks[stage], (card.pictures.features or {}).get("backbone", "")
    sources = Sources(workspace, choices, choices.settings(PreprocessSettings))
    published = U2NET if stage == "saliency" else sources.backbone(name).published
    files = (file for file, seen in choices.seen.weights.items() if seen == digest)
    given = (choices.absolute({"weights": file})["weights"] for file in files)
    path = next((path for path in given if path.is_file() and published.checksum(path) == digest), None)
    if path is None:
        if stage == "features" and published.repository:
            published = sources.pinned(name).published
        if published.digest != digest:
            raise CaiaError(f"The {published.network} weights file of this model is gone or has changed. Put it back.")
        path = published.download()
    # A CLIP file also holds the text tower.
    tower = "visual." if stage == "features" and not name.startswith(TIMM) else ""
    return {key: value for key, value in read_tensors(path).items() if key.startswith(tower)}


def require_exportable(workspace: Workspace, model: Artifact, day: int | None, folder: Path, outputs: Outputs) -> None:
    if model.info["protocol"] == "paired":
        raise CaiaError(
            f"The model of {model.info['subject']} is paired: it needs a recording for each candidate, which a new "
            "gallery lacks. Train one with 'caia train --protocol zero-shot'."
        )
    if model.manifest.settings.get("folds"):
        raise CaiaError(
            f"The model of {model.manifest.label} is one fold of a cross-validation, which only measures accuracy. "
            "Run 'caia train', without --folds, and export that model."
        )
    *_, whitener = whitener_of(workspace.get(model.manifest.inputs["test"]), model.info["channels"], day)
    require_room(folder, model.key, whitener, outputs)


def export_model(workspace: Workspace, choices: Choices, model: Artifact, day: int | None, folder: Path) -> Card:
    """Write into a folder that `require_exportable` has passed."""
    portable = read_model(_portable(workspace, choices, model, day).path)
    networks = {stage: _network(workspace, choices, portable.card, stage) for stage in portable.card.pictures.networks}
    write_model(replace(portable, folder=folder), networks)
    return portable.card
