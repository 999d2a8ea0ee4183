from typing import Annotated

import typer

from caia_cli.hints import note_again, note_next
from caia_cli.options import DEFAULT_WORKSPACE, Json, WorkspaceOption, opened
from caia_cli.output import as_json, note, size
from caia_cli.status import entry_table, listed


def clean(
    ctx: typer.Context,
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without this, only list.")] = False,
    models: Annotated[bool, typer.Option("--models", help="Take trained models too.")] = False,
    orphans: Annotated[
        bool, typer.Option("--orphans", help="Take artifacts whose source files are gone or changed, too.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Take current artifacts too.")] = False,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """List what is no longer needed, and with --yes delete it.

    Trained models stay, with the inputs that scoring them needs, unless you give --models. So does whatever
    cannot be rebuilt because its source files are gone or have changed, unless you give --orphans.

    Example: caia clean --yes
    """
    from stages.parallel import with_bar
    from stages.pipeline.upkeep import removable, take_stock
    from stages.workspace.survey import remove, require_idle

    with opened(folder) as (workspace, choices):
        stock = take_stock(workspace, choices)
        entries = removable(stock, everything, models, orphans)
        if kept := len(removable(stock, everything, models, orphans=True)) - len(entries):
            note(f"keeping {kept} that cannot be made again, as their source files are gone or changed; see --orphans")
        if yes and entries:
            require_idle(workspace)
        if not json:
            typer.echo(entry_table(entries) if entries else "Nothing to clean.")
        deleted = (
            [entry for entry in with_bar("deleting", entries, "artifact") if remove(workspace, entry)] if yes else []
        )
        if deleted:
            workspace.digests.forget_deleted()
    freed = sum(entry.bytes for entry in deleted)
    if json:
        typer.echo(
            as_json(
                {
                    "artifacts": listed(entries),
                    "deleted": [entry.key for entry in deleted],
                    "freed_bytes": freed,
                }
            )
        )
    elif entries and yes:
        typer.echo(f"Deleted {len(deleted)} of {len(entries)}, which freed {size(freed)}.")
    if entries and not yes:
        note("Nothing was deleted. Add --yes to delete these.")
        note_again(ctx, add=["--yes"])
    else:
        note_next("status", workspace=folder)
