from typing import TYPE_CHECKING, Any

from caia_cli.mistakes import require_recordings
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    Scheduler,
    WorkspaceOption,
    opened,
)
from caia_cli.output import note_choices, show_artifacts
from caia_cli.settings_options import options_from
from stages.features.settings import FeatureSettings

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def _columns(made: "Artifact") -> dict[str, object]:
    settings = {name: value for name, value in made.manifest.settings.items() if name != "fit"}
    gains = {"gains": " ".join(f"{gain:.2f}" for gain in settings["gains"])} if "gains" in settings else {}
    return {"pictures": made.info["pictures"], **settings, "precision": made.info["precision"], **gains}


@options_from(FeatureSettings)
def features(
    options: dict[str, Any],
    scheduler: Scheduler = None,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Run a frozen image network on each picture, for all subjects.

    Example: caia features --layer stage3
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        choices.choose("features", options)
        plan = Plan(workspace, choices, device.value)
        require_recordings(plan)
        if plan.features[0].inputs:
            note_choices(saliency=plan.saliency_settings)
        if scheduler is not None:
            from stages.sweep.cluster import build_features_on

            build_features_on(scheduler, plan)
        show_artifacts(workspace, [(made, _columns(made)) for made in plan.carry_out(plan.features)], json, "train")
