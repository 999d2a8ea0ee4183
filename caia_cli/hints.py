"""Every command's last line names the next one, ready to paste. Words in capitals are for the user to fill in."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import typer

from caia_cli.options import DEFAULT_WORKSPACE, WORKSPACE_VARIABLE

TYPED = "caia.typed"  # where a command's context keeps its words


def command_line(command: str, *words: object, workspace: Path | None = None) -> str:
    usual = Path(os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)
    if workspace and workspace.expanduser().resolve() != usual.expanduser().resolve():
        words += ("--workspace", workspace)
    return shlex.join(["caia", *command.split(), *map(str, words)])


def note_next(command: str, *words: object, workspace: Path | None = None) -> None:
    typer.echo(f"next: {command_line(command, *words, workspace=workspace)}", err=True)


def note_again(ctx: typer.Context, add: Sequence[str] = (), drop: Sequence[str] = ()) -> None:
    """The command as it was typed, with or without a flag."""
    note_next(ctx.command_path.partition(" ")[2], *(word for word in ctx.meta[TYPED] if word not in drop), *add)


def same_models(run: Sequence[str] | None, subject: Sequence[str] | None) -> list[str]:
    """The options that keep the next command on the models of this one."""
    return [*(["--run", *run] if run else []), *(["--subject", *subject] if subject else [])]
