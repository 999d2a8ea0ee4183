from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    Overwrite,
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
    from stages.workspace.outputs import Outputs

REDRAWN = ("unfiltered", "filtered")


def picture_folders(out: Path | None, subjects: list[str], sets: Sequence[str], outputs: "Outputs") -> list[Path]:
    """Each subject's folder, checked before the work starts."""
    if not out:
        return []
    from stages.reconstruct.files import require_room_for_pictures

    folders = [out / subject if len(subjects) > 1 else out for subject in subjects]
    for folder in folders:
        require_room_for_pictures(folder, ["seen", *sets], outputs)
    return folders


def _from_file(
    plan: "Redrawing", subjects: list[str], path: Path, key: str | None, out: Path, outputs: "Outputs", json: bool
) -> None:
    from stages.reconstruct.decode import redraw
    from stages.reconstruct.files import read_new_responses, require_room_for_pictures, write_pictures

    if len(subjects) > 1:
        raise CaiaError(f"Whose responses are in {path}? Give --subject with one of {', '.join(subjects)}.")
    require_room_for_pictures(out, REDRAWN, outputs)
    needed = plan.redrawn(subjects[0]).inputs
    responses = read_new_responses(plan.workspace.ensure(needed["prepared"]), path, key)
    inputs = {name: plan.workspace.ensure(step) for name, step in needed.items()}
    drawn = redraw(inputs, plan.encode_settings, plan.device, responses)
    folders = write_pictures(out, drawn, f"{inputs['fit'].key} on {path.name}", outputs)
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
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Redraw the test pictures, or those behind new responses.

    Each depends on its own response alone.

    Example: caia reconstruct decode --responses today.npy --out pictures
    """
    from stages.pipeline.redrawing import Redrawing
    from stages.workspace.outputs import Outputs

    if key and not responses:
        raise CaiaError("--key names an array in the file of --responses. Give that too.")
    outputs = Outputs(overwrite, folder, lambda: filter(None, [responses]))
    with opened(folder) as (workspace, choices):
        plan = Redrawing(workspace, choices, device)
        subjects = plan.subjects(subjects_in(subject))
        if responses:
            out = out or folder / "exports/redrawn" / responses.stem
            return _from_file(plan, subjects, responses, key, out, outputs, json)
        places = picture_folders(out, subjects, REDRAWN, outputs)
        made = plan.carry_out(plan.all_redrawn(subjects))
        for each in made:
            note_cautions(each.info)
        for each, place in zip(made, places, strict=False):
            from stages.reconstruct.files import export_redrawn

            note(f"wrote {', '.join(export_redrawn(workspace, each, place, outputs).values())}")
    described = [
        (each, {"subject": each.info["subject"], "pictures": each.info["n_test"], "bands": each.info["bands"]})
        for each in made
    ]
    show_artifacts(workspace, described, json, "reconstruct eval", *same_models(None, subject))
