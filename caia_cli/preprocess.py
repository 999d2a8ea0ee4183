from typing import TYPE_CHECKING, Any

from caia_cli.options import DEFAULT_WORKSPACE, DatasetArgument, Json, WorkspaceOption, opened, options_from
from caia_cli.output import show_artifacts, window
from stages.preprocess.settings import PreprocessSettings

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def _columns(epochs: "Artifact") -> dict[str, object]:
    info = epochs.info
    return {
        "subject": info["subject"],
        "release": info["release"] + (", simulated" if info["simulated"] else ""),
        **{split: f"{count} x {info['repetitions'][split]:g}" for split, count in info["images"].items()},
        "channels": len(info["channels"]),
        "window": f"{window(info['window'])} at {info['sfreq']:g} Hz",
    }


@options_from(PreprocessSettings)
def preprocess(
    dataset: DatasetArgument,
    options: dict[str, Any],
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Cut, whiten and average recordings into epochs.

    Example: caia preprocess things-eeg --subject 1 2 --tmax 0.5
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        choices.choose("preprocess", {"dataset": dataset, **options})
        plan = Plan(workspace, choices)
        made = plan.carry_out(plan.all_epochs())
        show_artifacts(workspace, [(epochs, _columns(epochs)) for epochs in made], json, "caia saliency")
