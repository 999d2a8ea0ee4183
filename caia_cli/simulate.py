import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.options import DatasetArgument, Json, NoWorkspace, options_from
from caia_cli.output import as_json, note
from stages.datasets.simulate.settings import SimulationSettings


@options_from(SimulationSettings)
def simulate(
    dataset: DatasetArgument,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    options: dict[str, Any],
    json: Json = False,
    _workspace: NoWorkspace = None,
) -> None:
    """Write simulated recordings and their pictures as a real release or a lab stores them.

    Example: caia simulate things-eeg data/things-eeg --layout authors-17
    """
    from stages.datasets.simulate.build import simulate

    settings = SimulationSettings.checked({"dataset": dataset, **options})
    summary = simulate(folder, settings)
    sentence = (
        f"{folder} {'now holds' if summary['written'] else 'is up to date, with'} simulated data in the "
        f"{settings.layout} layout. Subjects: {settings.subjects}. "
        f"Pictures: {summary['train_images']} training, {summary['test_images']} test."
    )
    typer.echo(as_json({"path": str(folder), **summary}) if json else sentence)
    note(f"next: caia preprocess {settings.dataset} --source {shlex.quote(str(folder))}")
