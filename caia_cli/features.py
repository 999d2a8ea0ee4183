from typing import Any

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
        step = plan.features
        if step.inputs:
            note_choices(saliency=plan.saliency_settings)
        if scheduler is not None:
            from stages.sweep.cluster import build_features_on

            build_features_on(scheduler, plan)
        (made,) = plan.carry_out([step])
        columns = {
            "pictures": made.info["pictures"],
            **made.manifest.settings,
            "precision": made.info["precision"],
        }
        if "gains" in columns:
            columns["gains"] = " ".join(f"{gain:.2f}" for gain in columns["gains"])
        show_artifacts(workspace, [(made, columns)], json, "train")
