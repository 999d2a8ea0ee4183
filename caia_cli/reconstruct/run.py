from typing import Any

import typer

from caia_cli.hints import note_next
from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, WorkspaceOption, opened
from caia_cli.output import as_json, note, table
from caia_cli.reconstruct.evaluate import quality_board
from caia_cli.reconstruct.fit import fit_columns
from caia_cli.reconstruct.prepare import Dataset
from caia_cli.settings_options import options_from
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.reconstruct.settings import EncodeSettings, FitSettings

STAGES = ("prepare", "encode", "fit")
_EveryOption = type("EveryOption", (FitSettings, EncodeSettings, PrepareSettings), {})


@options_from(_EveryOption)
def run(
    options: dict[str, Any],
    dataset: Dataset = None,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Prepare, encode, fit, decode and score in one command.

    A stage that is given no option keeps its current choice.

    Example: caia reconstruct run nsd --source data/nsd --subject 1
    """
    from stages.pipeline.config import SECTIONS
    from stages.pipeline.redrawing import Redrawing

    options |= {"dataset": dataset} if dataset else {}
    with opened(folder) as (workspace, choices):
        for stage in STAGES:
            if own := {name: value for name, value in options.items() if name in SECTIONS[stage].model_fields}:
                choices.choose(stage, own)
        plan = Redrawing(workspace, choices, device)
        made = plan.carry_out([plan.scored(subject) for subject in plan.subjects()])
        drawn = [workspace.get(each.manifest.inputs["redrawn"]) for each in made]
    if json:
        subjects = [
            {"key": each.key, "path": str(each.path), **each.info, "redrawn": {"path": str(its.path), **its.info}}
            for each, its in zip(made, drawn, strict=True)
        ]
        typer.echo(as_json({"subjects": subjects}))
    else:
        boards = [quality_board(each.info) for each in made]
        typer.echo("\n\n".join([table([fit_columns(each.info) for each in drawn]), *boards]))
    for each, its in zip(made, drawn, strict=True):
        for caution in its.info["cautions"]:
            if caution not in each.info["cautions"]:
                note(f"caution, {its.info['subject']}: {caution}")
    note_next("reconstruct report", workspace=folder)
