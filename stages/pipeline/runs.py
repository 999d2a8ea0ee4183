"""The trained models that a command is about."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.artifact import Artifact, Manifest
from stages.workspace.store import Workspace
from stages.workspace.survey import changed_sources

log = logging.getLogger("caia")


def find_models(workspace: Workspace, choices: Choices, keys: Sequence[str], subjects: Sequence[str]) -> list[Artifact]:
    """The models named by `keys`, or else those of the last train command."""
    if not keys and not choices.record.models:
        raise CaiaError(f"{workspace.root} has no trained model. Run 'caia train' first, or check --workspace.")
    finished = {path.name for path in workspace.folders("model")}
    if not keys and not finished.issuperset(choices.record.models):
        raise CaiaError(
            "A model of the last train command is unfinished or was deleted. "
            "Complete it with 'caia run', or name other models with --run."
        )
    found = (workspace.get(key, "model") for key in keys or choices.record.models)
    models = list({model.key: model for model in found}.values())
    trained = [model.info["subject"] for model in models]
    for subject in subjects:
        if subject not in trained:
            raise CaiaError(
                f"These models are for {', '.join(trained)}, not {subject}. "
                f"Run 'caia train --subject {subject}', or name its model with --run."
            )
    models = [model for model in models if not subjects or model.info["subject"] in subjects]
    if not keys:
        _refuse_stale(workspace, choices, models)
        _note_other_settings(workspace, choices, models[0])
    return models


def _changes(manifest: Manifest, places: Sequence[Sources], subjects: Sequence[str]) -> list[str]:
    """How an artifact's source files differ in the first place that has them."""
    for sources in places:
        with suppress(AbsentError):
            if manifest.stage == "pictures" and sources.dataset.pictures:
                known = {*sources.present, *sources.seen.recordings} if sources.dataset.names_pictures else set()
                now = sources.pictures(sorted(known.intersection(subjects)))
                # The artifact may also hold other subjects' pictures.
                return changed_sources(manifest.sources, {**manifest.sources, **now} if known else now)
            if manifest.stage == "epochs" and manifest.label in sources.dataset.subjects:
                return changed_sources(manifest.sources, sources.behind_epochs(manifest.label))
    return []


def _refuse_stale(workspace: Workspace, choices: Choices, models: Sequence[Artifact]) -> None:
    """Other settings make another result, but changed files make this one out of date."""
    then, now = (
        PreprocessSettings.checked(choices.absolute(choices.record.trained_from)),
        choices.settings(PreprocessSettings),
    )
    moved = then.model_copy(update={"source": now.folder, "images": now.images, "table": now.table})
    places = [Sources(workspace, choices, each) for each in [then, *[moved] * (now.dataset == then.dataset)]]
    inputs = {key: model for model in models for key in model.manifest.inputs.values()}
    manifests = {key: workspace.manifest(workspace.locate(key)) for key in inputs}
    subjects = [manifest.label for manifest in manifests.values() if manifest.stage == "epochs"]
    for key, model in inputs.items():
        if changes := _changes(manifests[key], places, subjects):
            raise CaiaError(
                f"The model of {model.info['subject']} is stale: {'; '.join(changes)} since training. "
                f"Update it with 'caia run', or use it as it is with --run {model.key}."
            )


def _note_other_settings(workspace: Workspace, choices: Choices, model: Artifact) -> None:
    with suppress(CaiaError):
        if Plan(workspace, choices).for_training().model(model.info["subject"]).key != model.key:
            log.warning("the choices have changed since training; this uses the earlier ones. 'caia run' retrains")
