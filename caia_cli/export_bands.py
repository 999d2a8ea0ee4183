from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.mistakes import chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Overwrite,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
)
from caia_cli.output import as_json, table, write_files
from stages.errors import a_few
from stages.report.spreadsheet import as_csv

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact
    from stages.workspace.outputs import Outputs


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
    cautions = dict.fromkeys(f"Caution: {each}" for run in summary["runs"] for each in run.get("cautions", ()))
    weight = "A weight is not importance: the layer behind it can undo it."
    return "\n".join([table(rows), "", about, meaning, weight, *cautions])


def _names(plotted: Iterable[tuple[str, str]]) -> list[str]:
    """The files, given each model's subject and key."""
    return ["bands.json", "bands.csv", *(f"bands-{subject}-{key[:8]}.png" for subject, key in plotted)]


def export(outputs: "Outputs", artifacts: Sequence["Artifact"], out: Path, model: str = "") -> dict[str, Any]:
    from stages.bands.plot import PLOT
    from stages.bands.results import band_rows, mean_bands

    runs = [artifact.info | {"model": artifact.manifest.label} for artifact in artifacts]
    summary = {"bands": mean_bands(runs), "simulated": any(run["simulated"] for run in runs), "runs": runs}
    contents = [as_json(summary).encode(), as_csv(band_rows(runs))]
    contents += [(artifact.path / PLOT).read_bytes() for artifact in artifacts]
    names = _names((run["subject"], run["run"]) for run in runs)
    write_files(outputs, out, dict(zip(names, contents, strict=True)), model)
    return summary


def export_bands(
    subject: SubjectFilter = None,
    run: Runs = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write JSON, CSV and plots. By default WORKSPACE/exports."),
    ] = None,
    overwrite: Overwrite = False,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Give each frequency band's weight, response and information.

    Example: caia export-bands --out bands
    """
    from stages.parallel import with_bar
    from stages.pipeline.afterwards import bands_step
    from stages.workspace.outputs import Outputs

    with opened(folder) as (workspace, choices):
        models = chosen_models(workspace, choices, run, subject)
        # The workspace's own exports follow its last command. A folder that the user named holds one export.
        owner, out = " ".join(sorted(model.key for model in models)) if out else "", out or folder / "exports"
        outputs = Outputs(overwrite, folder)
        outputs.require_room(out, _names((model.info["subject"], model.key) for model in models), owner)
        made = [workspace.ensure(bands_step(workspace, model)) for model in with_bar("bands", models, "model")]
    summary = export(outputs, made, out, owner)
    typer.echo(as_json(summary) if json else band_table(summary))
    note_next("report", *same_models(run, subject), workspace=folder)
