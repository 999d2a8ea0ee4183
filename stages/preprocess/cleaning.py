"""Reads stretches of a recording around its trials, re-referenced and filtered as MNE would."""

import math
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from stages.datasets.stored import StoredArray
from stages.datasets.trials import Continuous, Cut, Recording
from stages.dsp.epoching import nearby, stretches
from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.preprocess.mixing import mixing
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import delay_samples

NOTCH_SECONDS = 7  # MNE's notch filter is 6.6 s long
VALUES_PER_CHUNK = 1 << 22  # filtered at a time
VALUES_PER_BLOCK = 1 << 21  # of ready-cut epochs, read at a time


def _filtered(values: np.ndarray, rate: float, settings: PreprocessSettings, pad: str) -> np.ndarray:
    from mne.filter import filter_data, notch_filter

    values = np.ascontiguousarray(values, np.float64)
    if settings.highpass or settings.lowpass:
        values = filter_data(values, rate, settings.highpass, settings.lowpass, pad=pad, copy=False)
    return notch_filter(values, rate, settings.notch, pad=pad, copy=False) if settings.notch else values


def _filter_reach(recording: Recording, settings: PreprocessSettings) -> int:
    """How many samples to either side a filtered sample depends on."""
    from mne.filter import create_filter

    highest = max(settings.highpass or 0, settings.lowpass or 0, *(hz * 1.0025 + 0.5 for hz in settings.notch))
    if highest >= recording.rate / 2 or min(settings.notch, default=1) < 1:
        raise CaiaError(
            f"{recording.path} is sampled at {recording.rate:g} Hz, so it holds nothing from {recording.rate / 2:g} Hz "
            "up. Keep --highpass, --lowpass and --notch below that, and --notch above 1."
        )
    taps = len(create_filter(None, recording.rate, settings.highpass, settings.lowpass))
    return (taps + math.ceil(NOTCH_SECONDS * recording.rate) * bool(settings.notch)) // 2 + 1


class CleanContinuous:
    def __init__(
        self, recording: Continuous, names: Sequence[str], settings: PreprocessSettings, scratch: Path
    ) -> None:
        self._signal, self._delay = recording.signal, delay_samples(recording, settings)
        self._rows, self._mixing = mixing(recording, names, settings)
        if settings.filters:
            self._signal = self._filter_into(scratch / uuid.uuid4().hex, recording, len(names), settings)
            self._rows, self._mixing = np.arange(len(names)), None

    def _span(self, start: int, stop: int) -> np.ndarray:
        span = self._signal[self._rows, start:stop]
        return span if self._mixing is None else self._mixing @ span

    def _filter_into(self, path: Path, recording: Continuous, rows: int, settings: PreprocessSettings) -> StoredArray:
        """In overlapping chunks, which gives what filtering it whole would, in bounded memory."""
        reach, samples = _filter_reach(recording, settings), recording.samples
        step = max(VALUES_PER_CHUNK // rows, 4 * reach)

        def chunk(start: int) -> np.ndarray:
            first = max(0, start - reach)
            span = self._span(first, min(samples, start + step + reach))
            kept = _filtered(span, recording.rate, settings, "reflect_limited")[:, start - first :][:, :step]
            return np.ascontiguousarray(kept.T, np.float32)

        with path.open("wb") as file, progress(f"filtering {recording.path.name}", samples, "sample") as bar:
            for part in threaded(chunk, range(0, samples, step)):
                file.write(part.data)
                bar.update(len(part))
        return StoredArray.at(path, 0, np.dtype(np.float32), (rows, samples), "F")

    def blocks(self, places: np.ndarray, length: int) -> list[np.ndarray]:
        return nearby(places)

    def read(self, places: np.ndarray, first: int, length: int, centre: bool) -> np.ndarray:
        starts = places + self._delay + first
        return stretches(self._span(starts[0], starts[-1] + length), starts - starts[0], length, centre)


class CleanCut:
    def __init__(self, recording: Cut, names: Sequence[str], settings: PreprocessSettings) -> None:
        self._read, self._filter = recording.read, None
        self._onset = delay_samples(recording, settings) - round(recording.times[0] * recording.rate)
        self._rows, self._mixing = mixing(recording, names, settings)
        if settings.filters:
            _filter_reach(recording, settings)
            self._filter = _filtered(np.eye(len(recording.times)), recording.rate, settings, "edge")

    def blocks(self, places: np.ndarray, length: int) -> list[np.ndarray]:
        step = max(1, VALUES_PER_BLOCK // (len(self._rows) * (length if self._filter is None else len(self._filter))))
        return np.split(np.arange(len(places)), range(step, len(places), step))

    def read(self, places: np.ndarray, first: int, length: int, centre: bool) -> np.ndarray:
        samples = slice(self._onset + first, self._onset + first + length)
        if self._filter is None:
            epochs = self._read(places, self._rows, samples)
        else:
            epochs = self._read(places, self._rows, slice(None)) @ self._filter[:, samples]
        if self._mixing is not None:
            epochs = self._mixing @ epochs
        if centre:
            return np.subtract(epochs, epochs[:, :, :1], dtype=np.result_type(epochs, np.float32)).astype(np.float32)
        return epochs.astype(np.float32, copy=False)


Clean = CleanContinuous | CleanCut


def cleaner(names: Sequence[str], settings: PreprocessSettings, scratch: Path) -> Callable[[Recording], Clean]:
    """Cleans each recording once, although its training and test trials are read apart."""
    done: dict[Path, Clean] = {}

    def clean(recording: Recording) -> Clean:
        if recording.path not in done and isinstance(recording, Continuous):
            done[recording.path] = CleanContinuous(recording, names, settings, scratch)
        elif recording.path not in done and isinstance(recording, Cut):
            done[recording.path] = CleanCut(recording, names, settings)
        return done[recording.path]

    return clean
