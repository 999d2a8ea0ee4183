"""Writes a whole simulated data set."""

import shutil
from pathlib import Path

from stages.datasets.simulate.mark import SIMULATED_MARK, read_mark, simulated_files
from stages.datasets.simulate.settings import SimulationSettings
from stages.errors import CaiaError
from stages.parallel import progress
from stages.workspace.digests import digest_of_file
from stages.workspace.files import write_json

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


def _fingerprints(root: Path) -> dict[str, str]:
    paths = [*root.glob("*/test_images/*/*"), *root.glob("*/sub-*/**/*.*")]
    return {path.relative_to(root).as_posix(): digest_of_file(path) for path in paths}


def simulate(folder: Path, settings: SimulationSettings) -> dict[str, object]:
    """Fill an empty folder, and mark it so that every score from it is labelled simulated."""
    aside, mark = folder / ASIDE, folder / SIMULATED_MARK
    described = settings.model_dump(mode="json")
    summary = read_mark(mark) if mark.exists() else {}
    if summary.get("settings") == described and all((folder / name).exists() for name in simulated_files(mark)):
        return {name: value for name, value in summary.items() if name != "files"} | {"written": False}
    is_new = not folder.exists()
    if not is_new and any(path != aside for path in folder.iterdir()):
        raise CaiaError(
            f"{folder} is not empty, and nothing in it is overwritten. Choose a new folder, or empty this one."
        )
    shutil.rmtree(aside, ignore_errors=True)
    try:
        summary = {"simulated": True, "settings": described, **_write(aside, settings)}
        files = _fingerprints(aside)
    except BaseException:
        shutil.rmtree(folder if is_new else aside, ignore_errors=True)
        raise
    write_json(mark, summary | {"files": files})
    for path in list(aside.iterdir()):
        path.rename(folder / path.name)
    aside.rmdir()
    return summary | {"written": True}
