"""The trained models that a command is about."""

from collections.abc import Sequence
from contextlib import suppress

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.artifact import Artifact
from stages.workspace.store import Workspace
from stages.workspace.survey import changed_sources


def find_models(workspace: Workspace, choices: Choices, keys: Sequence[str], subjects: Sequence[str]) -> list[Artifact]:
    """The models named by `keys`, or else those of the last train command."""
    if not keys and not choices.record.models:
        raise CaiaError(f"{workspace.root} has no trained model. Run 'caia train' first, or check --workspace.")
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
    return models


def _refuse_stale(workspace: Workspace, choices: Choices, models: Sequence[Artifact]) -> None:
    """Other settings make another result, but changed files make this one out of date."""
    sources = Sources(workspace, choices, PreprocessSettings.checked(choices.absolute(choices.record.trained_from)))
    for model in models:
        for key in dict.fromkeys(model.manifest.inputs.values()):
            manifest, changes = workspace.manifest(workspace.locate(key)), []
            with suppress(AbsentError):
                if manifest.stage == "pictures" and sources.dataset.pictures.files:
                    changes = changed_sources(manifest.sources, sources.pictures)
                elif manifest.stage == "epochs" and manifest.label in sources.dataset.subjects:
                    changes = changed_sources(manifest.sources, sources.behind_epochs(manifest.label))
            if changes:
                raise CaiaError(
                    f"The model of {model.info['subject']} is stale: {'; '.join(changes)} since training. "
                    f"Update it with 'caia run', or use it as it is with --run {model.key}."
                )
