from pathlib import Path
from typing import Annotated

import typer

from caia_cli.hints import note_next
from caia_cli.mistakes import chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Overwrite,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
    whole_numbers,
)
from caia_cli.output import as_json, size, table
from stages.report.wording import window


def export_model(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder to write. Several models each get a folder in it.")
    ] = Path("caia-model"),
    subject: SubjectFilter = None,
    run: Runs = None,
    day: Annotated[
        str | None, typer.Option(metavar="N", help="Use that day's whitener, not the one pooled over days.")
    ] = None,
    overwrite: Overwrite = False,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Write a model that decodes new recordings on any machine.

    Its confidence is calibrated on held-out training pictures.

    Example: caia export-model --subject 3 --out caia-model
    """
    from stages.parallel import with_bar
    from stages.portable.export import export_model as export
    from stages.portable.export import require_exportable
    from stages.workspace.outputs import Outputs

    chosen_day, listed, rows = whole_numbers([day], "day")[0] if day else None, [], []
    with opened(folder) as (workspace, choices):
        models = chosen_models(workspace, choices, run, subject, "decode --responses FILE")
        subjects = [model.info["subject"] for model in models]
        paths = [
            out if len(models) == 1 else out / (name if subjects.count(name) == 1 else f"{name}-{model.key[:8]}")
            for model, name in zip(models, subjects, strict=True)
        ]
        for model, path in zip(models, paths, strict=True):
            require_exportable(workspace, model, chosen_day, path, Outputs(overwrite, folder))
        for model, name, path in zip(with_bar("exporting", models, "model"), subjects, paths, strict=True):
            card = export(workspace, choices, model, chosen_day, path)
            signal, calibration = card.signal, card.calibration
            listed.append({"path": str(path), **card.model_dump(mode="json", exclude={"files"})})
            rows.append(
                {
                    "subject": name + " (simulated)" * card.simulated,
                    "folder": path,
                    "size": size(sum(file.stat().st_size for file in path.iterdir())),
                    "channels": len(signal.inputs),
                    "window": window(signal.window),
                    "waits": signal.needs and f"{signal.needs.samples_after_marker / signal.needs.rate:.3g} s",
                    "calibrated up to": f"{calibration.repetitions[-1]} repetitions, {calibration.pictures} pictures",
                }
            )
    typer.echo(as_json({"models": listed}) if json else table(rows))
    note_next("decode", listed[0]["path"], "RECORDING", "--gallery", "FOLDER", workspace=folder)
