from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.mistakes import check_page_path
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
from caia_cli.output import as_json, note
from caia_cli.settings_options import options_from
from stages.errors import CaiaError
from stages.reconstruct.metrics.settings import QualitySettings


@options_from(QualitySettings)
def report(
    options: dict[str, Any],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder or an .html file. By default WORKSPACE/exports/reconstruct.html."),
    ] = None,
    subject: SubjectFilter = None,
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Write one HTML file about the reconstructions.

    It has the seen and redrawn pictures, each band's gain, and the scores beside published ones.

    Example: caia reconstruct report --out redrawn.html
    """
    from stages.datasets.fmri.exports import mark_exports
    from stages.pipeline.redrawing import Redrawing
    from stages.reconstruct.report.page import page_of
    from stages.report.page import require_room_for_page, write_page
    from stages.workspace.outputs import Outputs

    check_page_path(out)
    outputs, place = Outputs(overwrite, folder), out or folder / "exports" / "reconstruct.html"
    require_room_for_page(place, outputs)
    settings = QualitySettings.checked(options)
    with opened(folder) as (workspace, choices):
        plan = Redrawing(workspace, choices, device)
        subjects = plan.subjects(subjects_in(subject))
        for each in subjects:
            if not workspace.find(plan.fit(each)):
                raise CaiaError(f"{each} has no fit under the current choices. Run 'caia reconstruct run' first.")
        page = page_of(workspace, [workspace.ensure(plan.scored(each, None, settings)) for each in subjects])
    path, files = write_page(page, place, outputs)
    if out:  # its figures are no part of a source that they may now be in
        mark_exports(path.parent, {file.parent.name: "" for file in files if file.parent.parent == path.parent})
    typer.echo(as_json({"report": str(path), "files": list(map(str, files))}) if json else path)
    note(f"open {path} in a browser")
    note_next("reconstruct decode --responses FILE", *same_models(None, subject), workspace=folder)
