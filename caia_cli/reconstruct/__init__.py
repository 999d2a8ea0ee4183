from collections.abc import Callable

import typer

from caia_cli.parsing import Command
from caia_cli.reconstruct import decode, encode, evaluate, fit, prepare, refine, report, run

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "prepare": prepare.prepare,
    "encode": encode.encode,
    "fit": fit.fit,
    "decode": decode.decode,
    "refine": refine.refine,
    "eval": evaluate.evaluate,
    "report": report.report,
}

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Redraw pictures from fMRI, EEG or MEG.")
for name, command in COMMANDS.items():
    app.command(name, cls=Command)(command)
