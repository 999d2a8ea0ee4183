from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from caia_cli.hints import note_next, with_own_options
from caia_cli.mistakes import only_redraws
from caia_cli.options import DEFAULT_WORKSPACE, Json, WorkspaceOption, opened
from caia_cli.output import as_json, size, table

if TYPE_CHECKING:
    from stages.pipeline.upkeep import Status
    from stages.workspace.store import Workspace
    from stages.workspace.survey import Entry

REDRAWING = ("prepared", "basis", "latents", "filter", "filtered", "fit", "redrawn")
REFINING = ("guides", "predicted", "refined")
BUILT_BY = dict.fromkeys(REDRAWING, "reconstruct run") | dict.fromkeys(REFINING, "reconstruct refine")
ORDER = (
    *("epochs", "trials", "prestimulus", "pictures", "saliency", "thumbnails", "features", "copies"),
    *("shared", "model", "scores", "repetitions", "bands", "audit", "removal", "internals", "portable"),
    *(*REDRAWING, *REFINING, "quality"),
)


def listed(entries: Sequence["Entry"]) -> list[dict[str, object]]:
    return [
        {
            "stage": entry.stage,
            "key": entry.key,
            "path": str(entry.path),
            "state": entry.state,
            "reason": entry.reason,
            "bytes": entry.bytes,
            "label": entry.manifest.label if entry.manifest else "",
            "settings": entry.manifest.settings if entry.manifest else {},
        }
        for entry in entries
    ]


def entry_table(entries: Sequence["Entry"]) -> str:
    rows = [
        {
            "stage": entry.stage,
            "for": entry.manifest.label if entry.manifest else "",
            "key": entry.key,
            "size": size(entry.bytes),
            "state": entry.state,
            "why": entry.reason,
        }
        for entry in entries
    ]
    rows.sort(key=lambda row: (ORDER.index(row["stage"]) if row["stage"] in ORDER else len(ORDER), row["for"]))
    return f"{table(rows)}\n\n{size(sum(entry.bytes for entry in entries))} in all."


def _next_command(workspace: "Workspace", stock: "Status") -> str:
    if stock.missing:
        return BUILT_BY.get(stock.missing[0].stage, "run")
    if only_redraws(workspace):
        return "reconstruct prepare --source PATH" if stock.problem else "reconstruct report"
    return "preprocess DATASET --source FOLDER" if stock.problem else "report"


def status(folder: WorkspaceOption = DEFAULT_WORKSPACE, json: Json = False) -> None:
    """List the workspace's artifacts, and what is stale and why.

    Example: caia status --json
    """
    from stages.pipeline.upkeep import take_stock

    with opened(folder) as (workspace, choices):
        stock = take_stock(workspace, choices)
    if json:
        missing = [{"stage": step.stage, "label": step.label, "key": step.key} for step in stock.missing]
        typer.echo(as_json({"artifacts": listed(stock.entries), "missing": missing, "problem": stock.problem}))
    else:
        typer.echo(entry_table(stock.entries) if stock.entries else f"{workspace.root} holds no artifacts yet.")
        if stock.problem and (stock.entries or choices.record.config):  # a new workspace has chosen nothing
            typer.echo(f"The current choices cannot be followed: {with_own_options(stock.problem)}")
        if stock.missing:
            typer.echo(f"Not built yet: {', '.join(step.title for step in stock.missing)}.")
    note_next(_next_command(workspace, stock), workspace=folder)
