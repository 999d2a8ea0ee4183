"""Opens a lab's recording through MNE, or a NumPy array, without loading its samples."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import mne
import numpy as np

from stages.datasets.breaks import Records, discontinuous_records, is_stretch
from stages.datasets.channels import channel_words, plain
from stages.datasets.formats import format_of, parts_of
from stages.datasets.sensors import describe
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import StoredArray, open_npy, read_epochs_of
from stages.datasets.trials import Continuous, Cut, Marker, Recording, Stretch
from stages.datasets.triggers import code_key, line_markers
from stages.errors import CaiaError, a_few

TRIALS_TO_TELL_COUNTS = 64
NO_TRIAL = {"IGNORED", "MERGE DUPLICATE", "DROP DUPLICATE"}  # in the drop log of epochs
TYPED_CODE = re.compile(r"(stimulus|response|event|comment)/[^/]*", re.IGNORECASE)
CUT_SHORT = re.compile(r"outside data range|does not match the file size|Invalid tag")
SUMMED_LINES = ("STI101", "STI 014")  # these hold all of a system's other trigger lines
BIOSEMI_TRIGGER_BITS = 0xFFFF  # the higher ones report the amplifier's state
FIF_TAG_HEADER = 16


@contextmanager
def reading(path: Path) -> Iterator[list[warnings.WarningMessage]]:
    """Turns whatever MNE's parsers raise into one line, and collects their warnings."""
    try:
        with mne.use_log_level("warning"), mne.utils.catch_logging(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield caught
    except CaiaError:
        raise
    except Exception as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: Exception) -> CaiaError:
    reason = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
    return CaiaError(f"Cannot read {path}: {reason}. Check that the recording is whole, with all of its files.")


class _Samples:
    def __init__(self, path: Path, raw: mne.io.BaseRaw) -> None:
        self._path, self._raw = path, raw

    def __getitem__(self, index: tuple[np.ndarray, slice]) -> np.ndarray:
        rows, span = index
        # MNE reads a run of rows several times as fast as a list of them.
        first, last = int(rows.min()), int(rows.max())
        try:
            block = self._raw[first : last + 1, span][0]
        except Exception as error:
            raise unreadable(self._path, error) from None
        return block if np.array_equal(rows, np.arange(first, last + 1)) else block[rows - first]


def _require_all_parts(path: Path, opened: int) -> None:
    """Files that are named like its later parts are not listed as recordings, so none may go unread."""
    named_so = [part.name for part in parts_of(path) if part.suffix.lower() == ".fif"]
    if len(named_so) > opened:
        raise CaiaError(
            f"{path} does not go on into all of {a_few(named_so[1:])}, which are named like its parts. If they are "
            "recordings of their own, rename them, as in name_run2.fif. Otherwise copy it again."
        )


def _continuous(path: Path, settings: SourceSettings, day: int) -> Continuous:
    with reading(path) as caught:
        raw = mne.io.read_raw(path, preload=path.suffix.lower() == ".gz")  # gzip cannot seek
        records = discontinuous_records(path) if format_of(path) in ("edf", "bdf") else None
    _require_all_parts(path, len(raw.filenames))
    short = not records and any(CUT_SHORT.search(str(warning.message)) for warning in caught)
    caution = f"{path.name} ends earlier than its header or markers say, so trials may be missing."
    return replace(_from_raw(path, raw, settings, day, records), cautions=(caution,) * short)


def _annotated(raw: mne.io.BaseRaw, records: Records | None) -> list[Stretch]:
    """Return every annotation in samples, with a break at each pause between `records`."""
    notes, rate = raw.annotations, raw.info["sfreq"]
    starts, texts = notes.onset - raw.first_time, notes.description.tolist()
    stops = starts + np.nan_to_num(notes.duration)
    if records:
        onsets, durations = np.array([note[:2] for note in records.annotations]).reshape(-1, 2).T
        (starts, paused), (stops, _) = records.recorded(onsets), records.recorded(onsets + durations)
        kept = [row for row, (*_, text) in enumerate(records.annotations) if is_stretch(text) or not paused[row]]
        breaks = records.length * (1 + np.flatnonzero(np.abs(np.diff(records.starts) - records.length) > 0.5 / rate))
        texts = [records.annotations[row][2] for row in kept] + ["boundary"] * len(breaks)
        starts, stops = np.r_[starts[kept], breaks], np.r_[stops[kept], breaks]
    return list(map(Stretch, *np.rint(np.array([starts, stops]) * rate).astype(int).tolist(), texts))


def _trigger_lines(path: Path, raw: mne.io.BaseRaw) -> dict[str, np.ndarray]:
    typed = [name for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True) if kind == "stim"]
    if not (names := [name for name in SUMMED_LINES if name in typed][:1] or typed):
        return {}
    with reading(path):
        lines = np.rint(np.nan_to_num(raw.get_data(names))).astype(np.int64)
    lines[(lines < 0) | (format_of(path) == "bdf")] &= BIOSEMI_TRIGGER_BITS  # Neuromag stores its 16th bit as a sign
    return dict(zip(names, lines, strict=True))


def _from_raw(
    path: Path, raw: mne.io.BaseRaw, settings: SourceSettings, day: int, records: Records | None = None
) -> Continuous:
    annotated = _annotated(raw, records)
    bad = set(filter(is_stretch, {each.text for each in annotated}))

    @cache
    def markers() -> list[Marker]:
        found = [Marker(start, text) for start, _, text in annotated if text not in bad]
        return sorted(found + line_markers(_trigger_lines(path, raw), raw.info["sfreq"]))

    return Continuous(
        **describe(path, raw.info, settings.sensors, raw._orig_units),
        day=day,
        markers=markers,
        signal=_Samples(path, raw),
        samples=int(raw.n_times),
        first_sample=int(raw.first_samp),
        stretches=[each for each in annotated if each.text in bad],
        records=records,
    )


def _read_parts(
    parts: list[tuple[StoredArray, np.ndarray]], numbers: np.ndarray, rows: np.ndarray, samples: slice
) -> Any:
    """From the files of split FIF epochs, each with its channels' scales."""
    ends = np.cumsum([array.shape[0] for array, _ in parts])
    part_of = np.searchsorted(ends, numbers, side="right")
    width = len(range(*samples.indices(parts[0][0].shape[2])))
    epochs = np.empty((len(numbers), len(rows), width), parts[0][0].dtype.newbyteorder("="))
    for part in np.unique(part_of):
        (array, scales), mine = parts[part], part_of == part
        epochs[mine] = read_epochs_of(array, numbers[mine] - ends[part] + array.shape[0], rows, samples)
        if (scales[rows] != 1).any():
            epochs[mine] *= scales[rows]
    return epochs


def _epochs(path: Path, settings: SourceSettings, day: int) -> Cut:
    is_loaded = path.suffix.lower() != ".fif"
    with reading(path):
        is_eeglab = format_of(path) == "eeglab"
        epochs = mne.read_epochs_eeglab(path) if is_eeglab else mne.read_epochs(path, proj=False, preload=is_loaded)
        if is_loaded:
            read = partial(read_epochs_of, epochs.get_data(copy=False))
        else:  # MNE would decode every channel of every epoch, one at a time. It knows where the samples lie
            parts = []
            for part in epochs._raw:
                shape = (len(part.event_samps), *map(int, part.epoch_shape))
                start = part.data_tag.pos + FIF_TAG_HEADER
                parts.append((StoredArray.at(Path(part.fid.name), start, np.dtype(part.fmt), shape), part.cals))
            _require_all_parts(path, len(parts))
            read = partial(_read_parts, parts)
    return _cut(path, epochs, read, settings, day)


def _eeglab_markers(path: Path) -> list[Marker]:
    """Return the events at each epoch's time 0. MNE names an epoch after all that it holds, at any time."""
    from scipy.io import loadmat

    with reading(path):
        stored = loadmat(path, variable_names=["EEG", "epoch", "srate"], simplify_cells=True)
        stored = stored.get("EEG", stored)
        return [
            Marker(place, str(kind))
            for place, epoch in enumerate(stored["epoch"])
            for kind, ms in zip(*(np.atleast_1d(epoch[key]) for key in ("eventtype", "eventlatency")), strict=True)
            if abs(ms) <= 1000 / stored["srate"]
        ]


def _named_markers(epochs: mne.BaseEpochs, numbered: bool) -> list[Marker]:
    """Return each epoch under its number and its name, or under those of each event that MNE merged into it."""
    names = epochs.event_id
    merged = any("MERGE DUPLICATE" in reasons for reasons in epochs.drop_log)
    # MNE numbers events anew when it takes them from annotations, so a number in a name is the lab's own.
    numbered = numbered and not any(code_key(name).isdecimal() for name in names)

    def spelt(name: str) -> list[str]:
        tags = [tag for tag in name.split("/") if merged and (tag in names or code_key(tag).isdecimal())]
        if tags and not TYPED_CODE.fullmatch(name) and name not in tags:
            return [each for tag in tags for each in spelt(tag)]
        return [str(names[name]), name] if numbered and name in names else [name]

    spellings = {code: spelt(name) for name, code in names.items()}
    codes = enumerate(epochs.events[:, 2].tolist())
    return [Marker(place, each) for place, code in codes for each in spellings.get(code, [str(code)])]


def _cut(path: Path, epochs: mne.BaseEpochs, read: Any, settings: SourceSettings, day: int) -> Cut:
    is_eeglab = format_of(path) == "eeglab"
    samples, _, codes = epochs.events.T
    considered = [number for number, reasons in enumerate(epochs.drop_log) if NO_TRIAL.isdisjoint(reasons)]
    timed = not is_eeglab and len(samples) > 1 and np.median(np.abs(np.diff(samples))) > 1  # not just 0, 1, 2...
    recorded_rate = np.asarray(epochs._raw_sfreq).item()
    holds_several = is_eeglab and any("/" in name for name in epochs.event_id)
    markers = cache(partial(_eeglab_markers, path) if holds_several else partial(_named_markers, epochs, not is_eeglab))
    return Cut(
        **describe(path, epochs.info, settings.sensors),
        day=day,
        markers=markers,
        read=read,
        count=len(codes),
        times=epochs.times,
        onsets=samples / recorded_rate if timed else None,
        recorded_rate=recorded_rate,
        before_rejection=(np.searchsorted(considered, epochs.selection), len(considered)),
        metadata=epochs.metadata,
        baseline=epochs.baseline is not None,
    )


def _holds_counts(array: np.ndarray) -> bool:
    """Tell spike counts and rates from voltages: nothing is negative, and most channels are silent at times."""
    lowest = np.fmin.reduce(array[:TRIALS_TO_TELL_COUNTS], axis=(0, 2))
    return not (lowest < 0).any() and bool(np.mean(lowest == 0) > 0.5)


def _array(path: Path, settings: SourceSettings, day: int) -> Cut:
    stored = open_npy(path)
    if stored.ndim not in (2, 3) or stored.dtype.kind not in "fiub" or not stored.size:
        raise CaiaError(
            f"{path} holds {stored.dtype} of shape {stored.shape}. "
            "Save trials x channels x time, or trials x channels, as numbers."
        )
    array, sidecar = np.atleast_3d(stored), path.with_suffix(".json")
    count, rows, samples = array.shape
    try:
        stated = json.loads(sidecar.read_bytes()) if sidecar.exists() else {}
        rate, start = 1.0, 0.0
        if samples > 1:
            rate = float(settings.array_rate or stated["sfreq"])
            start = float(stated["tmin"] if settings.array_start is None else settings.array_start)
        names = list(settings.array_channels) or channel_words(stated.get("channels", []))
        first = np.int32(round(start * rate))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise CaiaError(
            f"{path} does not say its rate and when its trials start. Pass --array-rate and --array-start, or "
            f'write {sidecar.name} beside it: {{"sfreq": 250, "tmin": -0.2, "channels": ["O1", "Oz", "O2"]}}.'
        ) from None
    names = names or [f"ch{row + 1:03d}" for row in range(rows)]
    if len(names) != rows or len(set(map(plain, names))) != rows:
        raise CaiaError(
            f"{path} has shape {stored.shape}, so {rows} channels, but {len(set(map(plain, names)))} different names. "
            "Name each once, and save the array with trials first and channels second."
        )
    with reading(path):
        about = describe(path, mne.create_info(names, rate, "eeg"), None)
    on_disk = StoredArray.at(path, stored.offset, array.dtype, array.shape, "C" if stored.flags.c_contiguous else "F")

    def unrecorded(epochs: np.ndarray) -> np.ndarray:
        blank = np.isnan(on_disk[epochs, 0, 0])
        blank[blank] = [np.isnan(on_disk[epoch]).all() for epoch in epochs[blank]]
        return blank

    return Cut(
        **about,
        day=day,
        read=partial(read_epochs_of, on_disk),
        count=count,
        times=(first + np.arange(samples)) / rate,
        has_units=False,
        is_waveform=samples > 1 and not _holds_counts(array),
        has_time=samples > 1,
        unrecorded=unrecorded,
    )


def in_memory(data: mne.io.BaseRaw | mne.BaseEpochs, settings: SourceSettings) -> Recording:
    if isinstance(data, mne.io.BaseRaw):
        return _from_raw(Path(data.filenames[0] or "The Raw object"), data, settings, 1)
    signals = data.get_data(copy=False, verbose="error")  # first, because this drops bad epochs
    return _cut(Path("The Epochs object"), data, partial(read_epochs_of, signals), settings, 1)


def open_recording(path: Path, settings: SourceSettings, day: int = 1) -> Recording:
    kind = format_of(path)
    if kind == "numpy":
        return _array(path, settings, day)
    if kind == "epochs":
        return _epochs(path, settings, day)
    try:
        return _continuous(path, settings, day)
    except CaiaError as error:
        if kind == "eeglab" and "read_epochs_eeglab" in str(error):  # a .set file can hold either
            return _epochs(path, settings, day)
        raise
