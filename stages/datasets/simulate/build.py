"""Writes a whole simulated data set."""

import shutil
from pathlib import Path

from stages.datasets.simulate.settings import SimulationSettings
from stages.datasets.trials import SIMULATED_MARK
from stages.errors import CaiaError
from stages.parallel import progress
from stages.workspace.files import read_json, write_json

ASIDE = ".simulating"


def _write(root: Path, settings: SimulationSettings) -> dict[str, int]:
    from stages.datasets.simulate import background, experiment, layouts, retina, stimuli

    recorded = background.recorded_pieces(settings.background) if settings.background else None
    shown = stimuli.write_stimuli(root / ("Image_set" if settings.layout == "ubp" else "images"), settings)
    drives = retina.drives(shown.paths())
    with progress("simulating", settings.subjects * settings.days, "day") as bar:
        for number in range(1, settings.subjects + 1):
            layouts.write_subject(root, experiment.Subject(number, shown, drives, recorded, settings), bar.update)
    return {f"{split}_images": len(images) for split, images in shown.images.items()}


def simulate(folder: Path, settings: SimulationSettings) -> dict[str, object]:
    """Fill an empty folder, and mark it so that every score from it is labelled simulated."""
    aside, mark = folder / ASIDE, folder / SIMULATED_MARK
    described = settings.model_dump(mode="json")
    if mark.exists() and not aside.exists() and read_json(mark).get("settings") == described:
        return read_json(mark) | {"written": False}
    is_new = not folder.exists()
    if not is_new and any(path != aside for path in folder.iterdir()):
        raise CaiaError(
            f"{folder} is not empty, and nothing in it is overwritten. Choose a new folder, or empty this one."
        )
    shutil.rmtree(aside, ignore_errors=True)
    try:
        summary = {"simulated": True, "settings": described, **_write(aside, settings)}
    except BaseException:
        shutil.rmtree(folder if is_new else aside, ignore_errors=True)
        raise
    write_json(mark, summary)
    for path in list(aside.iterdir()):
        path.rename(folder / path.name)
    aside.rmdir()
    return summary | {"written": True}
