from collections.abc import Callable

import typer

from caia_cli.parsing import Command

COMMANDS: dict[str, Callable[..., None]] = {}

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Redraw pictures from fMRI, EEG or MEG.")
for name, command in COMMANDS.items():
    app.command(name, cls=Command)(command)
