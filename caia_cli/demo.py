from pathlib import Path
from typing import Annotated

import typer

from caia_cli.evaluate import DEFAULT_TOPK
from caia_cli.export_bands import band_table, export
from caia_cli.hints import note_next
from caia_cli.options import Device, DeviceName, Json, Overwrite, opened
from caia_cli.output import as_json, note
from caia_cli.report import written
from caia_cli.run import bring_up_to_date
from caia_cli.scoreboard import scoreboard
from stages.datasets.simulate.settings import SimulationSettings


def demo(
    home: Annotated[
        Path,
        typer.Option("--out", "--workspace", metavar="DIR", help="Where the demo keeps its own data and workspace."),
    ] = Path("caia-demo"),
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    json: Json = False,
) -> None:
    """Run every stage on a simulated subject, up to its report.

    It downloads the CLIP weights (408 MB) once. Your own workspace is not touched.

    Example: caia demo
    """
    from stages.datasets.simulate.build import simulate
    from stages.pipeline.plan import Plan
    from stages.pipeline.reporting import report_on_models
    from stages.report.page import require_room_for_page
    from stages.workspace.outputs import Outputs

    data, folder = home / "demo-data", home / "demo-workspace"
    outputs = Outputs(overwrite, folder)
    require_room_for_page(home / "report.html", outputs)
    note(f"simulating one subject in {data}")
    simulate(data, SimulationSettings.checked({"subjects": 1}))
    with opened(folder, use_config=False) as (workspace, choices):
        for stage in ("saliency", "features", "train"):
            choices.choose(stage, {})
        choices.choose("preprocess", {"source": data})
        summary, band_artifacts = bring_up_to_date(Plan(workspace, choices, device.value))
        page = report_on_models(workspace, choices, [workspace.get(summary["results"][0]["run"], "model")])
    bands = export(outputs, band_artifacts, folder / "exports")
    summary |= {"bands": bands["bands"], "report": written(outputs, page, home / "report.html")["path"]}
    scores = scoreboard(summary["results"], summary["mean"], DEFAULT_TOPK)
    typer.echo(as_json(summary) if json else f"{scores}\n\n{band_table(bands)}")
    note(f"open {summary['report']} in a browser")
    note_next("export-model", workspace=folder)
