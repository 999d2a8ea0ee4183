"""Tells the data sets apart by what their files hold."""

from contextlib import suppress
from pathlib import Path

from stages.datasets import things_eeg, things_meg
from stages.datasets.bids import Bids
from stages.datasets.custom import Custom
from stages.datasets.dictionaries import Dictionary
from stages.datasets.fmri.finding import holds_nsd
from stages.datasets.folders import walk
from stages.datasets.formats import FORMATS, format_of, is_recording_folder
from stages.datasets.settings import SourceSettings
from stages.datasets.tables import has_column
from stages.datasets.things_releases import RecordingFile
from stages.datasets.trials import Recording
from stages.errors import CaiaError


def things_files(path: Path) -> list[Path]:
    """Those that are named like a release of THINGS-EEG2 or THINGS-MEG."""
    listing = walk(path, lambda name: not is_recording_folder(name) and "image" not in name.lower())
    paths = [folder / name for folder, _, names in listing for name in names] if path.is_dir() else [path]
    patterns = (things_eeg.FILE_NAME, things_meg.PICKLE, things_meg.EPOCHS)
    return [path for path in paths if any(pattern.fullmatch(path.name) for pattern in patterns)]


def _things_dataset(path: Path) -> str | None:
    """UBP gives its EEG and MEG files the same names, and a lab may call its own array train.npy."""
    if things_meg.EPOCHS.fullmatch(path.name):
        return "things-meg"
    with suppress(CaiaError, OSError):
        content = Dictionary(path, "THINGS")
        return "things-meg" if "meg_data" in content or "ch_names" not in content else "things-eeg"
    name = path.name.lower()
    return "things-meg" if "meg" in name else None if name in ("train.npy", "test.npy") else "things-eeg"


def open_things_file(path: Path, settings: SourceSettings) -> Recording:
    if settings.dataset == "things-meg":
        return things_meg.open_file(path, settings)
    return RecordingFile(path, "train", 1).recording


def _is_eeg1(recording: Path) -> bool:
    events = recording.with_name(f"{recording.name.rpartition('_')[0]}_events.tsv")
    with suppress(CaiaError, OSError):
        return has_column(events, "image", {"image": ["stimname"]})
    return False


def recognise(path: Path) -> str | None:
    if holds_nsd(path):
        raise CaiaError(f"{path} holds fMRI. Read it with 'caia reconstruct prepare --source {path}'.")
    files = things_files(path)
    by_place = {dataset: file for file in reversed(files) if (dataset := _things_dataset(file))}
    if len(by_place) > 1:
        raise CaiaError(
            f"{path} holds {' and '.join(f'{dataset} ({file})' for dataset, file in by_place.items())}. "
            "Inspect one data set's folder, or choose with --dataset."
        )
    if by_place:
        return next(iter(by_place))
    if found := Bids(SourceSettings.checked({"dataset": "bids", "source": path})).found:
        return "things-eeg1" if _is_eeg1(next(iter(found.values()))[0]) else "bids"
    is_recording = path.is_dir() or format_of(path) in {*FORMATS.values(), "epochs"}
    if is_recording and Custom(SourceSettings.checked({"dataset": "custom", "source": path})).found:
        return "custom"
    return None
