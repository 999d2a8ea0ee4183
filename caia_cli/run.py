from typing import TYPE_CHECKING, Any

import typer

from caia_cli.evaluate import DEFAULT_TOPK, summarised
from caia_cli.hints import note_next
from caia_cli.mistakes import require_recordings
from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, WorkspaceOption, opened
from caia_cli.output import as_json
from caia_cli.scoreboard import scoreboard

if TYPE_CHECKING:
    from stages.pipeline.plan import Plan
    from stages.workspace.artifact import Artifact


def bring_up_to_date(plan: "Plan") -> tuple[dict[str, Any], list["Artifact"]]:
    """The scores, and the bands artifacts."""
    from stages.pipeline.afterwards import after_training
    from stages.pipeline.runs import by_result, scored_folds

    workspace = plan.workspace
    made = plan.carry_out(plan.everything())
    models = [artifact for artifact in made if artifact.manifest.stage == "model"]
    made += [workspace.ensure(step) for model in models for step in after_training(workspace, model, plan.device)]
    scored = [scored_folds(workspace, folds) for folds in by_result(workspace, models)]
    built = [
        {"stage": artifact.manifest.stage, "key": artifact.key} for artifact in made if artifact.key in workspace.built
    ]
    return summarised(scored, DEFAULT_TOPK) | {"built": built}, [
        each for each in made if each.manifest.stage == "bands"
    ]


def run(device: Device = DeviceName.auto, folder: WorkspaceOption = DEFAULT_WORKSPACE, json: Json = False) -> None:
    """Build whatever is out of date, and print the scores.

    It follows the current choices: the options that each stage was last given.

    Example: caia run
    """
    from stages.pipeline.plan import Plan

    with opened(folder) as (workspace, choices):
        plan = Plan(workspace, choices, device.value)
        require_recordings(plan)
        summary, _ = bring_up_to_date(plan)
    typer.echo(as_json(summary) if json else scoreboard(summary["results"], summary["mean"], DEFAULT_TOPK))
    note_next("report", workspace=folder)
