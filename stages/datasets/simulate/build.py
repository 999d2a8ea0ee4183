"""Writes a whole simulated data set."""

import shutil
from pathlib import Path

from stages.datasets.simulate.mark import SIMULATED_MARK, read_mark, simulated_files
from stages.datasets.simulate.settings import SimulationSettings
from stages.errors import CaiaError
from stages.parallel import progress
from stages.workspace.digests import digest_of_file
from stages.workspace.files import move, write_json

ASIDE = ".simulating"


def _write(root: Path, settings: SimulationSettings) -> tuple[dict[str, int], list[Path]]:
    """The number of pictures, and the files that stand for the data: the test pictures and all recordings."""
    if settings.is_fmri:
        from stages.datasets.simulate.nsd_layouts import write_nsd

        return write_nsd(root, settings)
    import mne

    from stages.datasets.simulate import background, experiment, layouts, retina, stimuli

    recorded = background.recorded_pieces(settings.background) if settings.background else None
    shown = stimuli.write_stimuli(root, settings)
    drives = retina.drives([*shown.paths["train"], *shown.paths["test"]])
    with progress("simulating", settings.subjects * settings.days, "day") as bar, mne.use_log_level("error"):
        for number in range(1, settings.subjects + 1):
            subject = experiment.Subject(number, shown, drives, recorded, settings)
            layouts.WRITERS[settings.dataset](root, subject, bar.update)
    folders = (path for path in root.iterdir() if path.is_dir() and not shown.root.is_relative_to(path))
    recordings = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {f"{split}_images": len(images) for split, images in shown.images.items()}, shown.paths["test"] + recordings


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
        counts, paths = _write(aside, settings)
        summary = {"simulated": True, "settings": described, **counts}
        files = {path.relative_to(aside).as_posix(): digest_of_file(path) for path in paths}
    except BaseException:
        shutil.rmtree(folder if is_new else aside, ignore_errors=True)
        raise
    write_json(mark, summary | {"files": files})
    for path in list(aside.iterdir()):
        move(path, folder / path.name)
    aside.rmdir()
    return summary | {"written": True}
