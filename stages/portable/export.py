"""Puts a trained model, and the networks that its pictures went through, into a folder of the user's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from stages.errors import CaiaError
from stages.features.backbones import TIMM
from stages.pipeline.afterwards import inputs_of
from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.pipeline.origins import source_of
from stages.pipeline.sources import Sources
from stages.portable.card import Card
from stages.portable.folder import read_model, require_room, write_model
from stages.preprocess.settings import PreprocessSettings
from stages.saliency.backends import U2NET
from stages.weights.loading import read_tensors
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.store import Workspace


def _portable_step(workspace: Workspace, choices: Choices, model: Artifact, day: int | None) -> Step:
    def build(job: Job) -> dict[str, Any]:
        inputs = inputs_of(workspace, model)
        source = source_of(workspace, choices, inputs["test"])
        return build_with("portable.build:build_portable", job, inputs, *source, day)

    return Step("portable", 1, build, model.manifest.label, {"day": day}, {"model": model}, model.manifest.files)


def _network(workspace: Workspace, choices: Choices, card: Card, stage: str) -> dict[str, Tensor]:
    """From the user's own file if training read one, and else from the hub."""
    digest, name = card.pictures.networks[stage], (card.pictures.features or {}).get("backbone", "")
    sources = Sources(workspace, choices, choices.settings(PreprocessSettings))
    published = U2NET if stage == "saliency" else sources.backbone(name).published
    files = (file for file, seen in sources.seen.weights.items() if seen == digest)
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


def export_model(workspace: Workspace, choices: Choices, model: Artifact, day: int | None, folder: Path) -> Card:
    if model.info["protocol"] == "paired":
        raise CaiaError(
            f"The model of {model.info['subject']} is paired: it needs a recording for each candidate, which a new "
            "gallery lacks. Train one without --protocol paired."
        )
    if model.manifest.settings.get("folds"):
        raise CaiaError(
            f"The model of {model.manifest.label} is one fold of a cross-validation, which only measures accuracy. "
            "Run 'caia train' with the same options but without --folds, and export that model."
        )
    require_room(folder)
    portable = read_model(workspace.ensure(_portable_step(workspace, choices, model, day)).path)
    networks = {stage: _network(workspace, choices, portable.card, stage) for stage in portable.card.pictures.networks}
    write_model(replace(portable, folder=folder), networks)
    return portable.card
