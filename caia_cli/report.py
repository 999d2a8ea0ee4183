from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import note_next, same_models, with_own_options
from caia_cli.mistakes import check_page_path, chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Overwrite,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
    subjects_in,
)
from caia_cli.output import as_json, note, size, table
from stages.errors import CaiaError

if TYPE_CHECKING:
    from stages.report.blocks import Page
    from stages.workspace.outputs import Outputs


def written(outputs: "Outputs", page: "Page", out: Path) -> dict[str, Any]:
    from stages.report.blocks import LeftOut
    from stages.report.page import write_page

    path, files = write_page(page, out, outputs)
    note(f"wrote {path} ({size(path.stat().st_size)}), and {len(files)} figures and tables in {files[0].parent}")
    return {
        "path": str(path),
        "bytes": path.stat().st_size,
        "files": list(map(str, files)),
        "facts": [{"name": fact.label, "value": fact.value, "detail": fact.detail} for fact in page.facts],
        "left_out": [{"title": each.title, "reason": each.reason} for each in page.blocks if isinstance(each, LeftOut)],
    }


def report(
    subject: SubjectFilter = None,
    run: Runs = None,
    sweep: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Report on a sweep, from the file that it wrote.")
    ] = None,
    row: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="The sweep's rows to show in detail. By default the first."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder, or a file that ends in .html. By default in WORKSPACE/exports."),
    ] = None,
    overwrite: Overwrite = False,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Write one HTML file about a run or a sweep.

    Every figure also comes as PNG, SVG and CSV. It never trains.

    Example: caia report --subject 3 --out results.html
    """
    from stages.report.page import require_room_for_page
    from stages.workspace.outputs import Outputs

    if row and (run or not sweep):
        raise CaiaError("--row chooses among a sweep's rows. Give it with --sweep, and without --run.")
    check_page_path(out)
    out = out or folder / "exports" / (f"report-{sweep.stem}.html" if sweep else "report.html")
    outputs = Outputs(overwrite, folder, lambda: filter(None, [sweep]))
    require_room_for_page(out, outputs)
    with opened(folder) as (workspace, choices):
        if sweep:
            from stages.pipeline.reporting import report_on_sweep  # imports torch and matplotlib
            from stages.report.sweep_results import read_sweep_results

            results = read_sweep_results(sweep)
            page = report_on_sweep(workspace, choices, results, row or [], run or [], subjects_in(subject))
            then = ["compare", str(sweep)] if len(results["rows"]) > 1 else ["export-model --run KEY"]
        else:
            models = chosen_models(workspace, choices, run, subject)
            from stages.pipeline.reporting import report_on_models

            page = report_on_models(workspace, choices, models)
            is_paired = any(model.info["protocol"] == "paired" for model in models)  # and so cannot be exported
            then = ["train --protocol zero-shot"] if is_paired else ["export-model", *same_models(run, subject)]
            if any(model.manifest.settings.get("folds") for model in models):  # nor can a fold
                then = ["train"]
    summary = written(outputs, page, out)
    lacking = [f"{each['title']}: not shown. {with_own_options(each['reason'])}" for each in summary["left_out"]]
    typer.echo(as_json(summary) if json else "\n".join([table(summary["facts"]), *lacking]))
    note(f"open {summary['path']} in a browser")
    note_next(*then, workspace=folder, without="--folds")
