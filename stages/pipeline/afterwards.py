"""Steps that come after training. They follow a model's record, never the current choices."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.pipeline.origins import picture_files_of, source_of
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace


def inputs_of(workspace: Workspace, model: Artifact) -> dict[str, Artifact]:
    return {name: workspace.get(key) for name, key in model.manifest.inputs.items()}


def model_step(workspace: Workspace, model: Artifact, stage: str, version: int, function: str, *more: Any) -> Step:
    """`function` gets the job, the model's own inputs, and any `more`."""

    def build(job: Job) -> dict[str, Any]:
        return build_with(function, job, inputs_of(workspace, model), *more)

    # The weights count too: a model rebuilt on other hardware has the same key but not the same bits.
    return Step(stage, version, build, model.manifest.label, inputs={"model": model}, sources=model.manifest.files)


def scores_step(workspace: Workspace, model: Artifact, device: str = "auto") -> Step:
    return model_step(workspace, model, "scores", 1, "evaluate.build:build_scores", device)


def bands_step(workspace: Workspace, model: Artifact) -> Step:
    return model_step(workspace, model, "bands", 2, "bands.build:build_bands")


def after_training(workspace: Workspace, model: Artifact, device: str = "auto") -> list[Step]:
    steps = [scores_step(workspace, model, device)]
    if model.info["architecture"]["bands"]:
        steps.append(bands_step(workspace, model))
    return steps


def reread_step(workspace: Workspace, choices: Choices, epochs: Artifact, stage: str) -> Step:
    """The stage is 'trials' or 'prestimulus'. Its input's key already stands for the settings and the files."""

    def build(job: Job) -> dict[str, Any]:
        return build_with(f"preprocess.rereading:build_{stage}", job, *source_of(workspace, choices, epochs))

    return Step(stage, 1, build, epochs.manifest.label, inputs={"epochs": epochs})


def repetitions_step(
    workspace: Workspace, choices: Choices, model: Artifact, counts: Sequence[int] | None, device: str = "auto"
) -> Step:
    from stages.evaluate.repetitions import counts_for

    epochs = workspace.get(model.manifest.inputs["test"])
    settings = {"counts": counts_for(epochs, counts)}
    inputs = {
        "trials": reread_step(workspace, choices, epochs, "trials"),
        "scores": scores_step(workspace, model, device),
    }

    def build(job: Job) -> dict[str, Any]:
        arguments = model, inputs_of(workspace, model), settings["counts"], device
        return build_with("evaluate.build:build_repetitions", job, *arguments)

    return Step("repetitions", 1, build, model.manifest.label, settings, inputs)


def thumbnails_step(
    workspace: Workspace,
    choices: Choices,
    model_inputs: Mapping[str, Artifact],
    images: Iterable[str],
    fit: str | None = None,
) -> Step:
    """Pictures to look at. Without a `fit`, it names the tiny ones that earlier releases stored for the audit."""
    digests = sorted({model_inputs["pictures"].manifest.sources[image] for image in images})

    def build(job: Job) -> dict[str, Any]:
        files = picture_files_of(workspace, choices, model_inputs, digests)
        return build_with("audit.likeness:build_thumbnails", job, digests, files, fit)

    return Step("thumbnails", 2, build, settings={"fit": fit}, sources={"pictures": digest_of_value(digests)})
