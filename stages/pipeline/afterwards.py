"""Steps that only `eval`, `audit` and `report` ask for. They follow a model's record, never the current choices."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from stages.datasets.settings import RELEASES
from stages.datasets.trials import AbsentError, Source
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.pipeline.plan import scores_step
from stages.pipeline.runs import inputs_of
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.digests import digest_of_value
from stages.workspace.store import Workspace
from stages.workspace.survey import changed_sources

PUT_BACK = "Put the files back, or pass their folders to 'caia preprocess' with --source and --images."


def _places(choices: Choices, epochs: Artifact) -> list[PreprocessSettings]:
    """Their settings, with the folders of the last training, of the current choices, and the default ones."""
    dataset, release = epochs.info["dataset"], epochs.info["release"]
    recorded = epochs.manifest.settings | {"release": release if release in RELEASES.get(dataset, ()) else None}
    known = [choices.absolute(choices.record.trained_from), choices.settings(PreprocessSettings).model_dump()]
    return [
        PreprocessSettings.checked(recorded | {name: place.get(name) for name in ("source", "images", "table")})
        for place in [*(place for place in known if place.get("dataset") == dataset), {}]
    ]


def _source_of(workspace: Workspace, choices: Choices, epochs: Artifact) -> tuple[Source, PreprocessSettings]:
    """The very files that made these epochs."""
    subject, options = epochs.info["subject"], _places(choices, epochs)
    changes: list[str] = []
    for settings in options:
        with suppress(AbsentError):
            sources = Sources(workspace, choices, settings)
            if subject in sources.dataset.subjects and sources.dataset.pictures:
                if not (differences := changed_sources(epochs.manifest.sources, sources.behind_epochs(subject))):
                    return sources.dataset, settings
                changes = changes or differences
    problem = f"have changed ({'; '.join(changes)})" if changes else f"or pictures are gone from {options[0].folder}"
    raise CaiaError(f"This needs the single trials of {subject}, but the recordings {problem}. " + PUT_BACK)


def reread_step(workspace: Workspace, choices: Choices, epochs: Artifact, stage: str) -> Step:
    """The stage is 'trials' or 'prestimulus'. Its input's key already stands for the settings and the files."""

    def build(job: Job) -> dict[str, Any]:
        return build_with(f"preprocess.rereading:build_{stage}", job, *_source_of(workspace, choices, epochs))

    return Step(stage, 1, build, epochs.manifest.label, inputs={"epochs": epochs})


def repetitions_step(workspace: Workspace, choices: Choices, model: Artifact, counts: Sequence[int] | None) -> Step:
    from stages.evaluate.repetitions import counts_for

    epochs = workspace.get(model.manifest.inputs["test"])
    settings = {"counts": counts_for(epochs, counts)}
    inputs = {"trials": reread_step(workspace, choices, epochs, "trials"), "scores": scores_step(workspace, model)}

    def build(job: Job) -> dict[str, Any]:
        arguments = model, inputs_of(workspace, model), settings["counts"]
        return build_with("evaluate.build:build_repetitions", job, *arguments)

    return Step("repetitions", 1, build, model.manifest.label, settings, inputs)


def thumbnails_step(
    workspace: Workspace,
    choices: Choices,
    model_inputs: Mapping[str, Artifact],
    images: Iterable[str],
    fit: str | None = None,
) -> Step:
    """Tiny ones for the audit, or with a `fit`, ones to look at."""
    digests = sorted({model_inputs["pictures"].manifest.sources[image] for image in images})
    subjects = sorted({each.manifest.label for each in model_inputs.values() if each.manifest.stage == "epochs"})

    def files() -> dict[str, str]:
        for settings in _places(choices, model_inputs["test"]):
            with suppress(AbsentError, FileNotFoundError):
                paths = Sources(workspace, choices, settings).picture_files(subjects)
                found = {digest: paths[image] for image, digest in workspace.digests.of(paths).items()}
                if found.keys() >= set(digests):
                    return found
        raise CaiaError(f"The picture files are gone or have changed since training. {PUT_BACK}")

    def build(job: Job) -> dict[str, Any]:
        return build_with("audit.likeness:build_thumbnails", job, digests, files(), fit)

    return Step("thumbnails", 2, build, settings={"fit": fit}, sources={"pictures": digest_of_value(digests)})
