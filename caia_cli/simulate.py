from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.hints import note_next
from caia_cli.options import Json, NoWorkspace, dataset_argument
from caia_cli.output import as_json
from caia_cli.settings_options import options_from
from stages.datasets.simulate.settings import LAYOUTS, SimulationSettings


@options_from(SimulationSettings)
def simulate(
    dataset: Annotated[str, dataset_argument(LAYOUTS)],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    options: dict[str, Any],
    json: Json = False,
    workspace: NoWorkspace = None,
) -> None:
    """Write simulated recordings and pictures, in a real layout.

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
    command = "reconstruct run" if settings.is_fmri else "preprocess"
    note_next(command, settings.dataset, "--source", folder, workspace=workspace)
