"""Opens one recording, from a file or from memory, and finds its events."""

from pathlib import Path
from typing import TypeAlias

import mne

from stages.datasets.folders import require_downloaded
from stages.datasets.matching import code_key, counted, match
from stages.datasets.recordings import in_memory, open_recording
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import open_npy
from stages.datasets.tables import Table, wanted_columns
from stages.datasets.things_meg import open_file
from stages.datasets.things_releases import RecordingFile
from stages.datasets.trials import Cut, Marker, Recording
from stages.errors import CaiaError

Data: TypeAlias = str | Path | mne.io.BaseRaw | mne.BaseEpochs
PICKLES = (".pt", ".pth", ".pkl")


def _is_pickled(path: Path) -> bool:
    """THINGS-EEG2 keeps pickled dictionaries in .npy files."""
    if path.suffix.lower() == ".npy":
        try:
            open_npy(path)
        except CaiaError:
            return True
    return path.suffix.lower() in PICKLES


def recording_of(data: Data, settings: SourceSettings) -> Recording:
    if isinstance(data, mne.io.BaseRaw | mne.BaseEpochs):
        return in_memory(data, settings)
    if not isinstance(data, str | Path):
        raise CaiaError(f"caia takes MNE Epochs, a Raw or a path, not {type(data).__name__}. See mne.EpochsArray.")
    require_downloaded([path := Path(data).expanduser()])
    if not path.exists():
        raise CaiaError(f"There is no recording {path}. Check the name.")
    if not _is_pickled(path):
        return open_recording(path, settings)
    return open_file(path, settings) if settings.sensors == "meg" else RecordingFile(path, "test", 1).recording


def markers_of(recording: Recording, settings: SourceSettings) -> list[Marker]:
    """In time order. A table names each by its picture."""
    if settings.table:
        run = match(recording, Table.read(settings.table, wanted_columns(settings.columns)), settings)
        return [Marker(place, shown.name) for place, shown in zip(run.places.tolist(), run.shown, strict=True)]
    markers, wanted = recording.markers(), {code_key(code) for code in settings.marker}
    if not markers and isinstance(recording, Cut):
        markers = [Marker(place, str(place + 1)) for place in range(recording.count)]
    if unknown := wanted - {code_key(marker.code) for marker in markers}:
        raise CaiaError(f"{recording.path} has no marker '{min(unknown)}', but {counted(markers)}. Change --marker.")
    if not markers:
        raise CaiaError(f"{recording.path} has no markers. Give the onsets of its pictures with --table.")
    # One event may be there under a number and under a name.
    return list({each.place: each for each in markers if not wanted or code_key(each.code) in wanted}.values())
