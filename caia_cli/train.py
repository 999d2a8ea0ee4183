from typing import TYPE_CHECKING, Any

from caia_cli.mistakes import require_recordings
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    WorkspaceOption,
    opened,
)
from caia_cli.output import note, note_choices, show_artifacts
from caia_cli.settings_options import options_from
from stages.model.architecture import LINEAR
from stages.settings import Settings
from stages.train.settings import TrainSettings

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def _columns(model: "Artifact") -> dict[str, object]:
    info = model.info
    adapted, fold = (info.get("calibration") or {}).get("best"), model.manifest.label.partition(" fold ")[2]
    validation = info["validation"]["whole"] if "validation" in info else info["best"]
    network = {"best epoch": f"{info['best']['epoch']} of {len(info['history'])}"}
    network |= {"network weight": f"{info['network_weight']:g}"} if "linear" in info else {}
    return {
        "subject": info["subject"] + (" (simulated)" if info["simulated"] else ""),
        **({"fold": fold} if fold else {}),
        "split": info["split"],
        # Whether a score is zero-shot depends on the data too, and is for eval to say.
        **({"protocol": info["protocol"]} if info["protocol"] != "zero-shot" else {}),
        **(network if info["architecture"]["encoder"] != LINEAR else {}),
        "validation top-1": f"{validation['validation_top1']:.1%}",
        "held-out concepts": len(info["validation_concepts"]),
        **({"copies of test pictures left out": copies} if (copies := info.get("copies_left_out")) else {}),
        **({"once adapted": f"{adapted['validation_top1']:.1%}"} if adapted and "linear" not in info else {}),
    }


@options_from(TrainSettings)
def train(
    options: dict[str, Any],
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Train a decoder for each subject.

    It first builds any earlier stage that is missing.

    Example: caia train --subject 3
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        choices.choose("train", options)
        plan = Plan(workspace, choices, device.value).for_training()
        require_recordings(plan)
        steps = plan.models()
        settings = plan.train_settings
        used: dict[str, Settings] = {"preprocess": plan.preprocess_settings}
        used |= {"saliency": plan.saliency_settings} if settings.views == "pair" else {}
        if settings.blend != "pixels":
            used["features"] = plan.feature_settings
        note_choices(**used)
        for name in ("bands", "attention", "protocol", "picture_map", "decoder", "regions", "regularise", "refit"):
            if name in options and str(options[name]).lower() != str(now := getattr(settings, name)).lower():
                note(f"warning: with the other settings, {name.replace('_', '-')} is {now}")
        models = plan.carry_out(steps)
        show_artifacts(workspace, [(model, _columns(model)) for model in models], json, "eval --topk 1 5")
