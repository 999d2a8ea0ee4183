from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.hints import same_models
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
from caia_cli.output import note, show_artifacts
from caia_cli.reconstruct.decode import REDRAWN, picture_folders
from caia_cli.settings_options import options_from
from stages.reconstruct.refine.settings import RefineSettings


@options_from(RefineSettings)
def refine(
    options: dict[str, Any],
    download: Annotated[bool, typer.Option("--download", help="First fetch the generator (7 to 12 GB).")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write PNG files here.")] = None,
    subject: SubjectFilter = None,
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Sharpen the redrawn pictures by diffusion.

    CLIP features that are predicted from the responses steer it.

    Example: caia reconstruct refine --generator ip-adapter --download
    """
    from stages.pipeline.redrawing import Redrawing
    from stages.pipeline.refining import Refining, require_libraries
    from stages.reconstruct.refine import sources
    from stages.workspace.outputs import Outputs

    require_libraries()
    with opened(folder) as (workspace, choices):
        choices.choose("refine", options)
        plan = Redrawing(workspace, choices, device)
        refining, subjects = Refining(plan), plan.subjects(subjects_in(subject))
        outputs = Outputs(overwrite, folder)
        places = picture_folders(out, subjects, [f"refined_{name}" for name in REDRAWN], outputs)
        if download:
            sources.download(refining.settings)
        made = plan.carry_out([refining.refined(each) for each in subjects])
        if out:
            from stages.reconstruct.refine.artifact import export_refined

            for each, place in zip(made, places, strict=True):
                note(f"wrote {', '.join(export_refined(workspace, each, place, outputs).values())}")
    columns = ("subject", "generator", "pictures", "size", "text_mix")
    described = [(each, {name: each.info[name] for name in columns}) for each in made]
    show_artifacts(workspace, described, json, "reconstruct eval", *same_models(None, subject))
