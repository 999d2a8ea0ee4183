"""Plans the scoring of a workspace's reconstructions."""

from pathlib import Path
from typing import Any

from stages.errors import CaiaError
from stages.pipeline.lazy import build_with
from stages.reconstruct.metrics.networks import folder_of, present
from stages.reconstruct.metrics.settings import QualitySettings
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.store import Workspace


def network_files(workspace: Workspace, settings: QualitySettings) -> dict[str, Path]:
    folder = folder_of(settings.weights, workspace.root)
    if settings.weights and not folder.is_dir():
        raise CaiaError(f"{folder} is not a folder. Give 'caia reconstruct eval --weights' the one with the networks.")
    return present(folder, settings.protocol)


def quality_step(
    workspace: Workspace,
    redrawn: Step | Artifact,
    settings: QualitySettings | None = None,
    refined: Step | Artifact | None = None,
    device: str = "auto",
) -> Step:
    """Scores every set of pictures in `redrawn` and `refined`. The figures are the artifact's `info`."""
    settings = settings or QualitySettings.checked({})
    files = network_files(workspace, settings)
    digests = workspace.digests.of(files)

    def build(job: Job) -> dict[str, Any]:
        prepared = workspace.get(job.inputs["redrawn"].manifest.inputs["prepared"])
        arguments = prepared, settings.protocol, files, digests, device
        return build_with("reconstruct.metrics.build:build_quality", job, *arguments)

    label = redrawn.label if isinstance(redrawn, Step) else redrawn.manifest.label
    inputs = {"redrawn": redrawn} | ({"refined": refined} if refined else {})
    return Step("quality", 1, build, label, {"protocol": settings.protocol}, inputs, digests)
