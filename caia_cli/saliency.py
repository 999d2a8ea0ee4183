from typing import Any

from caia_cli.mistakes import require_recordings
from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, WorkspaceOption, opened
from caia_cli.output import show_artifacts
from caia_cli.settings_options import options_from
from stages.saliency.settings import SaliencySettings


@options_from(SaliencySettings)
def saliency(
    options: dict[str, Any],
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Make each picture's saliency map and its two blurred copies.

    Example: caia saliency --backend fine-grained
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        choices.choose("saliency", options)
        plan = Plan(workspace, choices, device.value)
        require_recordings(plan)
        (made,) = plan.carry_out([plan.saliency])
        columns = {"pictures": made.info["pictures"], **made.manifest.settings}
        show_artifacts(workspace, [(made, columns)], json, "train")
