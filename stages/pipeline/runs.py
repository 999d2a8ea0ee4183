"""The trained models that a command is about."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.pipeline.afterwards import scores_step
from stages.pipeline.choices import Choices
from stages.pipeline.copies import refuse_learned_copies
from stages.pipeline.plan import Plan
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.artifact import Artifact, Manifest
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace
from stages.workspace.survey import changed_sources

if TYPE_CHECKING:
    from stages.evaluate.results import Scored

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
    trained = list(dict.fromkeys(model.info["subject"] for model in models))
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


def by_result(workspace: Workspace, models: Sequence[Artifact]) -> list[list[Artifact]]:
    """Group the folds of each cross-validation, in their order. Any other model is a group by itself.

    Folds belong together only if their settings, recordings and pictures are the same.
    """

    def without_fold(manifest: Manifest) -> object:
        if manifest.stage != "epochs":
            return manifest.key
        return [manifest.info["subject"], manifest.settings | {"fold": None}, manifest.sources]

    groups: dict[str, dict[int, Artifact]] = {}
    for model in models:
        keys = {name: key for name, key in model.manifest.inputs.items() if name != "shared"}
        inputs = {name: workspace.manifest(workspace.locate(key)) for name, key in keys.items()}
        origin = [model.manifest.settings, {name: without_fold(manifest) for name, manifest in inputs.items()}]
        fold = inputs["test"].settings.get("fold", 0)
        groups.setdefault(digest_of_value(origin) if fold else model.key, {})[fold] = model
    return [[group[fold] for fold in sorted(group)] for group in groups.values()]


def scored_folds(workspace: Workspace, models: Sequence[Artifact], device: str = "auto") -> list["Scored"]:
    """Score the models of one result, or read their stored scores."""
    from stages.evaluate.protocol import NOT_SOUGHT, cautioned
    from stages.evaluate.results import Scored  # SciPy is slow to import

    doubts = [NOT_SOUGHT for model in models if not refuse_learned_copies(workspace, model)]
    scored = [Scored.from_artifact(workspace.ensure(scores_step(workspace, model, device))) for model in models]
    return [replace(each, about=cautioned(each.about, doubts)) for each in scored]


def _changes(manifest: Manifest, places: Sequence[Sources], subjects: Sequence[str]) -> list[str]:
    """How an artifact's source files differ in the first place that has them."""
    for sources in places:
        with suppress(AbsentError):
            if manifest.stage == "pictures" and sources.dataset.pictures:
                known = {*sources.present, *sources.seen.recordings} if sources.dataset.names_pictures else set()
                now = sources.pictures(sorted(known.intersection(subjects)))
                # The artifact may also hold other subjects' pictures.
                return changed_sources(manifest.sources, {**manifest.sources, **now} if known else now)
            if manifest.stage == "epochs" and manifest.info["subject"] in sources.present:
                return changed_sources(manifest.sources, sources.behind_epochs(manifest.info["subject"]))
    return []


def _refuse_stale(workspace: Workspace, choices: Choices, models: Sequence[Artifact]) -> None:
    """Other settings make another result, but changed files make this one out of date."""
    then = PreprocessSettings.checked(choices.absolute(choices.record.trained_from))
    # Another study may have the same file names, so the data count as moved only where they have been found.
    origins = workspace.origins(workspace.locate(models[0].manifest.inputs["test"]))
    moved = [PreprocessSettings.checked(then.model_dump() | choices.absolute(origin.place)) for origin in origins]
    places = [Sources(workspace, choices, each) for each in dict.fromkeys([then, *moved])]
    inputs = {key: model for model in models for key in model.manifest.inputs.values()}
    manifests = {key: workspace.manifest(workspace.locate(key)) for key in inputs}
    subjects = [manifest.info["subject"] for manifest in manifests.values() if manifest.stage == "epochs"]
    for key, model in inputs.items():
        if changes := _changes(manifests[key], places, subjects):
            raise CaiaError(
                f"The model of {model.info['subject']} is stale: {'; '.join(changes)} since training. "
                f"Update it with 'caia run', or use it as it is with --run {model.key}."
            )


def _note_other_settings(workspace: Workspace, choices: Choices, model: Artifact) -> None:
    with suppress(CaiaError):
        planned = Plan(workspace, choices).for_training().models_of(model.info["subject"])
        if model.key not in [step.key for step in planned]:
            log.warning("the choices have changed since training; this uses the earlier ones. 'caia run' retrains")
