"""Finds the files that a finished artifact was made from, wherever they are now."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from stages.datasets.settings import RELEASES
from stages.datasets.trials import AbsentError, Source
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.digesting import picture_digests
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.artifact import Artifact
from stages.workspace.store import Workspace
from stages.workspace.survey import changed_sources

PUT_BACK = "Put the files back, or pass their folders to 'caia preprocess' with --source and --images."


def _places(workspace: Workspace, choices: Choices, epochs: Artifact) -> list[PreprocessSettings]:
    """Their settings, with each place that they record, then that of the last training, the current and the usual."""
    dataset, release = epochs.info["dataset"], epochs.info["release"]
    recorded = epochs.manifest.settings | {"release": release if release in RELEASES.get(dataset, ()) else None}
    stored = [*(origin.place for origin in workspace.origins(epochs.path)), choices.record.trained_from]
    known = [*map(choices.absolute, stored), choices.settings(PreprocessSettings).model_dump()]
    return [
        PreprocessSettings.checked(recorded | {name: place.get(name) for name in ("source", "images", "table")})
        for place in [*(place for place in known if place.get("dataset") == dataset), {}]
    ]


def source_of(workspace: Workspace, choices: Choices, epochs: Artifact) -> tuple[Source, PreprocessSettings]:
    """The very files that made these epochs."""
    subject, options = epochs.info["subject"], _places(workspace, choices, epochs)
    changes: list[str] = []
    for settings in options:
        with suppress(CaiaError):  # another study may lie there now
            sources = Sources(workspace, choices, settings)
            if subject in sources.present and sources.dataset.pictures:
                if not (differences := changed_sources(epochs.manifest.sources, sources.behind_epochs(subject))):
                    return sources.dataset, settings
                changes = changes or differences * (settings.folder == options[0].folder)
    problem = f"have changed ({'; '.join(changes)})" if changes else f"or pictures are gone from {options[0].folder}"
    raise AbsentError(f"This needs the single trials of {subject}, but the recordings {problem}. " + PUT_BACK)


def picture_files_of(
    workspace: Workspace, choices: Choices, model_inputs: Mapping[str, Artifact], digests: Sequence[str]
) -> dict[str, str]:
    """The path of each of these pictures of a model, by the digest of its content."""
    subjects = sorted({each.info["subject"] for each in model_inputs.values() if each.manifest.stage == "epochs"})
    for settings in _places(workspace, choices, model_inputs["test"]):
        with suppress(CaiaError, FileNotFoundError):
            paths = Sources(workspace, choices, settings).picture_files(subjects)
            found = {digest: paths[image] for image, digest in picture_digests(workspace, paths).items()}
            if found.keys() >= set(digests):
                return found
    raise CaiaError(f"The picture files are gone or have changed since training. {PUT_BACK}")
