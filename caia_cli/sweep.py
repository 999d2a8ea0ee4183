from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import as_words, note_again, note_next
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    Overwrite,
    Scheduler,
    WorkspaceOption,
    opened,
    whole_numbers,
)
from caia_cli.output import as_json, table, write_files
from stages.errors import CaiaError
from stages.report.spreadsheet import as_csv

if TYPE_CHECKING:
    from stages.sweep.redrawing import RedrawingRun
    from stages.sweep.rows import Run

ENDINGS = (".json", ".md", ".tex", ".csv", "-repeat.toml")


def _show_plan(runs: Sequence["Run | RedrawingRun"], json: bool) -> None:
    planned = [
        run.about | {"run": run.task.step.key, "state": "finished" if run.task.result() else "to run"} for run in runs
    ]
    settings = {run.row.name: run.row.settings for run in runs}
    left = len({each["run"] for each in planned if each["state"] == "to run"})
    text = f"{table(planned)}\n\n{left} of {len(planned)} runs are left to do."
    typer.echo(as_json({"runs": planned, "settings": settings}) if json else text)


def _show(summary: dict[str, Any], redraws: bool, json: bool) -> list[bytes]:
    """Print the table, and return it in the formats of ENDINGS."""
    from caia_cli.markdown import markdown_table
    from stages.report.latex import latex_table
    from stages.report.sweep_table import as_records, lines_of, notes_on
    from stages.sweep.redrawing import redrawing_lines, redrawing_notes

    title = summary["title"]
    if redraws:
        lines, notes, records = redrawing_lines(summary), redrawing_notes(summary), summary["rows"]
    else:
        lines, notes, records = lines_of(summary), notes_on(summary), as_records(summary)
    typer.echo(as_json(summary) if json else "\n\n".join([title, table(lines), "\n".join(notes)]))
    caption = " ".join([title.rstrip(".") + ".", *notes])
    texts = as_json(summary), markdown_table(title, lines, notes), latex_table(lines, caption)
    return [*(text.encode() for text in texts), as_csv(records)]


def sweep(
    ctx: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The rows to run; see docs/experiments.md.")],
    subject: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Subjects, not the file's.")] = None,
    seed: Annotated[list[str] | None, typer.Option(metavar="N...", help="Seeds, not the file's.")] = None,
    row: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Only these rows.")] = None,
    source: Annotated[Path | None, typer.Option(metavar="PATH", help="The recordings or responses.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="STAGE.NAME=VALUE...", help="Settings that beat the file's.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write the table. By default WORKSPACE/exports/sweeps.")
    ] = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file and list its runs.")] = False,
    scheduler: Scheduler = None,
    threads: Annotated[
        str | None, typer.Option(metavar="N", help="PyTorch threads of a run. By default as many as it takes here.")
    ] = None,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Train and score subjects x seeds x settings, into one table.

    Its settings come from the file and --set alone, and the current choices stay as they are.

    Example: caia sweep examples/tables/presets.toml --subject 1 2 --set train.epochs=5
    """
    from stages.pipeline.config import REDRAWING
    from stages.reconstruct.prepare.settings import PrepareSettings
    from stages.sweep.file import Repeats, read_assignments, read_sweep
    from stages.sweep.redrawing import redrawing_runs, summarise_redrawing
    from stages.sweep.repeating import note_unused, repeating_file, with_its_data
    from stages.sweep.rows import rows_of, runs_of
    from stages.sweep.summary import summarise_sweep
    from stages.sweep.tasks import InProcess, build_all
    from stages.workspace.outputs import Outputs

    if scheduler is not None:
        from stages.sweep.cluster import cluster

    file, repeats = read_sweep(path), Repeats.checked({"subjects": subject or [], "seeds": seed or []})
    overrides = read_assignments(assignments or [])
    redraws = REDRAWING[0] in file.stages(overrides)
    overrides |= read_assignments([f"{'prepare' if redraws else 'preprocess'}.source={source}"] * bool(source))
    plan: Callable[..., Sequence[Run | RedrawingRun]] = redrawing_runs if redraws else runs_of
    summarise: Callable[..., dict[str, Any]] = summarise_redrawing if redraws else summarise_sweep
    count, out = whole_numbers([threads], "threads")[0] if threads else None, out or folder / "exports" / "sweeps"
    outputs, names = Outputs(overwrite, folder, lambda: [path]), [path.stem + ending for ending in ENDINGS]
    outputs.require_room(out, names)
    with opened(folder) as (workspace, choices):
        file, only = with_its_data(file, overrides, choices, workspace), row or file.only
        note_unused(file, choices)
        runs = plan(file, rows_of(file, choices.bare(), {}, only), repeats, workspace, device.value)
        if dry_run:
            _show_plan(runs, json)
            return note_again(ctx, drop=["--dry-run"])
        with nullcontext(InProcess(count)) if scheduler is None else cluster(scheduler, workspace, count) as builder:
            out.mkdir(parents=True, exist_ok=True)  # a bad --out should not wait for the end
            failures = build_all([run.task for run in runs], builder)
        summary = summarise(file, runs, failures)
    summary["overrides"] = assignments or []
    contents = [*_show(summary, redraws, json), repeating_file(file, repeats, only, runs).encode()]
    write_files(outputs, out, dict(zip(names, contents, strict=True)))
    if failed := summary["failed"]:
        raise CaiaError(
            f"{len(failed)} of {len(runs)} runs failed, first '{failed[0]['row']}' at {failed[0]['reason']} "
            "Finished runs are kept for the next time."
        )
    if redraws:
        first = runs[0].row.choices.settings(PrepareSettings).model_dump(exclude_defaults=True)
        dataset = [first.pop("dataset")] if "dataset" in first else []
        note_next("reconstruct run", *dataset, *as_words(first | {"subject": subject}), workspace=folder)
    else:
        note_next("report --sweep", out / f"{path.stem}.json", workspace=folder)
