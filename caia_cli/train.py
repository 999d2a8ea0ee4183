from typing import TYPE_CHECKING, Any

from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    WorkspaceOption,
    opened,
    options_from,
)
from caia_cli.output import note_choices, show_artifacts
from stages.train.settings import TrainSettings

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def _columns(model: "Artifact") -> dict[str, object]:
    info = model.info
    return {
        "subject": info["subject"] + (" (simulated)" if info["simulated"] else ""),
        "split": info["split"],
        "protocol": info["protocol"],
        "best epoch": f"{info['best']['epoch']} of {len(info['history'])}",
        "validation top-1": f"{info['best']['validation_top1']:.1%}",
        "held-out concepts": len(info["validation_concepts"]),
    }


@options_from(TrainSettings)
def train(
    options: dict[str, Any],
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Train a decoder for each subject, building any missing stage first.

    Example: caia train --subject 3
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        choices.choose("train", options)
        plan = Plan(workspace, choices, device.value).for_training()
        steps = plan.models()
        note_choices(
            preprocess=plan.preprocess_settings,
            saliency=plan.saliency_settings,
            features=plan.feature_settings,
        )
        models = plan.carry_out(steps)
        show_artifacts(workspace, [(model, _columns(model)) for model in models], json, "caia eval --topk 1 5")
