from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from caia_cli.hints import note_next
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    SubjectFilter,
    WorkspaceOption,
    opened,
    subjects_in,
)
from caia_cli.output import as_json, note, show_artifacts, table
from caia_cli.reconstruct.fit import note_cautions
from stages.errors import CaiaError

if TYPE_CHECKING:
    from stages.pipeline.redrawing import Redrawing


def _from_file(plan: "Redrawing", subjects: list[str], path: Path, key: str | None, out: Path, json: bool) -> None:
    from stages.reconstruct.decode import redraw
    from stages.reconstruct.files import read_new_responses, write_pictures

    if len(subjects) > 1:
        raise CaiaError(f"Whose responses are in {path}? Give --subject with one of {', '.join(subjects)}.")
    needed = plan.redrawn(subjects[0]).inputs
    responses = read_new_responses(plan.workspace.ensure(needed["prepared"]), path, key)
    inputs = {name: plan.workspace.ensure(step) for name, step in needed.items()}
    drawn = redraw(inputs, plan.encode_settings, plan.device, responses)
    folders = write_pictures(out, drawn, f"{inputs['fit'].key} on {path.name}")
    about = {"subject": subjects[0], "fit": inputs["fit"].key, "pictures": len(responses)}
    rows = [about | {"set": name, "folder": folder} for name, folder in folders.items()]
    typer.echo(as_json(about | {"folders": folders}) if json else table(rows))
    note("if you know what was seen, score them")
    note_next("reconstruct eval --pictures", [*folders.values()][-1], "--truth", "DIR", workspace=plan.workspace.root)


def decode(
    responses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="New responses (.npy, .npz, .mat), one row or many.")
    ] = None,
    key: Annotated[str | None, typer.Option(metavar="NAME", help="Their name in a file of several arrays.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write PNG files here. For --responses, by default in WORKSPACE/exports."),
    ] = None,
    subject: SubjectFilter = None,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Redraw the test pictures, or those behind new responses.

    Each depends on its own response alone.

    Example: caia reconstruct decode --responses today.npy --out pictures
    """
    from stages.pipeline.redrawing import Redrawing

    if key and not responses:
        raise CaiaError("--key names an array in the file of --responses. Give that too.")
    with opened(folder) as (workspace, choices):
        plan = Redrawing(workspace, choices, device)
        subjects = plan.subjects(subjects_in(subject))
        if responses:
            return _from_file(plan, subjects, responses, key, out or folder / "exports/redrawn" / responses.stem, json)
        made = plan.carry_out(plan.all_redrawn(subjects))
        for each in made:
            note_cautions(each.info)
            if out:
                from stages.reconstruct.files import export_redrawn

                folders = export_redrawn(workspace, each, out / each.info["subject"] if len(made) > 1 else out)
                note(f"wrote {', '.join(folders.values())}")
    described = [
        (each, {"subject": each.info["subject"], "pictures": each.info["n_test"], "bands": each.info["bands"]})
        for each in made
    ]
    show_artifacts(workspace, described, json, "reconstruct eval")
