from collections.abc import Callable
from typing import Annotated

import typer

from caia_cli import (
    audit,
    clean,
    compare,
    decode,
    demo,
    download,
    evaluate,
    export_bands,
    export_model,
    features,
    inspect_data,
    live,
    preprocess,
    reconstruct,
    replay,
    report,
    run,
    saliency,
    simulate,
    status,
    sweep,
    train,
)
from caia_cli.parsing import Command, Group

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "simulate": simulate.simulate,
    "download": download.download,
    "inspect": inspect_data.inspect,
    "preprocess": preprocess.preprocess,
    "saliency": saliency.saliency,
    "features": features.features,
    "train": train.train,
    "eval": evaluate.evaluate,
    "audit": audit.audit,
    "export-bands": export_bands.export_bands,
    "report": report.report,
    "export-model": export_model.export_model,
    "decode": decode.decode,
    "live": live.live,
    "replay": replay.replay,
    "run": run.run,
    "sweep": sweep.sweep,
    "compare": compare.compare,
    "status": status.status,
    "clean": clean.clean,
}

app = typer.Typer(
    cls=Group,
    name="caia",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name, command in COMMANDS.items():
    app.command(name, cls=Command)(command)
app.add_typer(reconstruct.app, name="reconstruct")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"caia {version('caia')}")
        raise typer.Exit


@app.callback()
def caia(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tell which picture a person saw from their EEG or MEG. Start with 'caia demo'."""


def main() -> None:
    app(prog_name="caia")
