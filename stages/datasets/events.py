"""Opens one recording, from a file or from memory, and finds its events."""

import logging
from pathlib import Path
from typing import TypeAlias

import mne

from stages.datasets.folders import require_downloaded
from stages.datasets.ledger import remarks, totals
from stages.datasets.matching import match, with_events
from stages.datasets.recordings import in_memory, open_recording
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import open_npy
from stages.datasets.tables import Table, wanted_columns
from stages.datasets.things_meg import open_file
from stages.datasets.things_releases import RecordingFile
from stages.datasets.trials import Cut, Marker, Recording
from stages.datasets.triggers import bearing, code_key, counted, one_for_each_place
from stages.errors import CaiaError

log = logging.getLogger("caia")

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


def events_in(recording: Recording, settings: SourceSettings) -> tuple[Recording, list[Marker]]:
    """Return the recording and its events. A table names each by its picture, and may mark bad stretches."""
    if settings.table:
        run = match(recording, Table.read(settings.table, wanted_columns(settings.columns)), settings)
        for remark in remarks(totals([run.recording])):
            log.warning("%s: %s", settings.table.name, remark)
        places = run.places.tolist()
        return run.recording, [Marker(place, shown.name) for place, shown in zip(places, run.shown, strict=True)]
    recording = with_events(recording, settings.marker)
    markers = recording.markers()
    if not markers and isinstance(recording, Cut):
        markers = [Marker(place, str(place + 1)) for place in range(recording.count)]
    if not markers:
        raise CaiaError(f"{recording.path} has no markers. Give the onsets of its pictures with --table.")
    if not settings.marker:
        return recording, one_for_each_place(markers)
    found = bearing(markers, settings.marker)
    if unknown := set(map(code_key, settings.marker)) - {marker.code for marker in found}:
        raise CaiaError(f"{recording.path} has no marker '{min(unknown)}', but {counted(markers)}. Change --marker.")
    key_at = dict(found)
    named = (each for each in markers if key_at.get(each.place) in (key := code_key(each.code), key.split("/")[-1]))
    return recording, one_for_each_place(named)
