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
from caia_cli.help_pages import Sections, app_of

ABOUT = """Tell which picture a person saw from their EEG or MEG, or redraw it from fMRI.

Start with the demo. With real data the path is download, preprocess, saliency, train, eval, report. Each command ends
by naming the next, and 'caia COMMAND --help' has an example.

Example: caia demo
"""
SECTIONS: Sections = {
    "Try it": {"demo": demo.demo},
    "Get data": {"download": download.download, "simulate": simulate.simulate, "inspect": inspect_data.inspect},
    "Train, in this order": {
        "preprocess": preprocess.preprocess,
        "saliency": saliency.saliency,
        "features": features.features,
        "train": train.train,
    },
    "See the results": {
        "eval": evaluate.evaluate,
        "report": report.report,
        "audit": audit.audit,
        "export-bands": export_bands.export_bands,
    },
    "Use a model": {
        "export-model": export_model.export_model,
        "decode": decode.decode,
        "live": live.live,
        "replay": replay.replay,
    },
    "Run experiments": {"sweep": sweep.sweep, "compare": compare.compare},
    "Look after the workspace": {"status": status.status, "run": run.run, "clean": clean.clean},
}

app = app_of(SECTIONS, ABOUT)
app.add_typer(reconstruct.app, name="reconstruct", rich_help_panel="Redraw pictures")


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
    """Holds the options that come before any command."""


def main() -> None:
    app(prog_name="caia")
