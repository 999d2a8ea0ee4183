from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.mistakes import chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
)
from caia_cli.output import as_json, table, write_csv, write_file
from stages.errors import a_few

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def band_table(summary: Mapping[str, Any]) -> str:
    rows = [
        {
            "band": band["name"],
            "weight": f"{band['weight']:.3f}",
            "scale": f"{band['scale']:.1f}",
            "peak Hz": f"{band['peak_hz']:.1f}",
            "half power Hz": f"{band['low_hz']:.1f} to {band['high_hz']:.1f}",
            "information": f"{band['information']:.3f}",
            "resolved": "yes" if band["resolved"] else f"not from {' or '.join(band['unresolved_from'])}",
        }
        for band in summary["bands"]
    ]
    subjects = a_few((run["model"] for run in summary["runs"]), 12)
    about = f"{'Mean of ' * (len(summary['runs']) > 1)}{subjects}{', SIMULATED data' * summary['simulated']}."
    meaning = "Information is two-way accuracy from that band alone, on held-out training concepts (chance 0.5)."
    return f"{table(rows)}\n\n{about}\n{meaning}\nA weight is not importance: the layer behind it can undo it."


def export(artifacts: Sequence["Artifact"], out: Path) -> dict[str, Any]:
    from stages.bands.plot import PLOT
    from stages.bands.results import band_rows, mean_bands

    runs = [artifact.info | {"model": artifact.manifest.label} for artifact in artifacts]
    summary = {"bands": mean_bands(runs), "simulated": any(run["simulated"] for run in runs), "runs": runs}
    write_file(out / "bands.json", as_json(summary).encode())
    write_csv(out / "bands.csv", band_rows(runs))
    for artifact, run in zip(artifacts, runs, strict=True):
        write_file(out / f"bands-{run['subject']}-{run['run'][:8]}.png", (artifact.path / PLOT).read_bytes())
    return summary


def export_bands(
    subject: SubjectFilter = None,
    run: Runs = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write JSON, CSV and plots. By default WORKSPACE/exports."),
    ] = None,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Give each frequency band's weight, response and information.

    Example: caia export-bands --out bands
    """
    from stages.parallel import with_bar
    from stages.pipeline.afterwards import bands_step

    with opened(folder) as (workspace, choices):
        models = chosen_models(workspace, choices, run, subject)
        made = [workspace.ensure(bands_step(workspace, model)) for model in with_bar("bands", models, "model")]
    summary = export(made, out or folder / "exports")
    typer.echo(as_json(summary) if json else band_table(summary))
    note_next("report", *same_models(run, subject), workspace=folder)
