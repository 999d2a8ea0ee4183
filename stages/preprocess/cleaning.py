"""Reads stretches of a recording around its trials, re-referenced and filtered as MNE would."""

import math
import uuid
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.stored import StoredArray
from stages.datasets.trials import Continuous, Cut, Recording, Trials
from stages.dsp.epoching import nearby, recorded_samples, stretches
from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.preprocess.mixing import mixing
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span, delay_samples, overlaps_test

NOTCH_SECONDS = 7  # MNE's notch filter is 6.6 s long
VALUES_PER_CHUNK = 1 << 22  # filtered at a time
VALUES_PER_BLOCK = 1 << 21  # of ready-cut epochs, read at a time
EPOCHS_PER_BLOCK = 256  # the pages around even a few values of each count as memory in use


def filtered(values: np.ndarray, rate: float, settings: PreprocessSettings, pad: str) -> np.ndarray:
    from mne.filter import filter_data, notch_filter

    values = np.ascontiguousarray(values, np.float64)
    if settings.highpass or settings.lowpass:
        values = filter_data(values, rate, settings.highpass, settings.lowpass, pad=pad, copy=False)
    return notch_filter(values, rate, settings.notch, pad=pad, copy=False) if settings.notch else values


@lru_cache(4)
def epoch_filter(length: int, rate: float, settings: PreprocessSettings) -> np.ndarray:
    """As a matrix, which all of a subject's runs share."""
    return filtered(np.eye(length), rate, settings, "edge")


def filter_reach(recording: Recording, settings: PreprocessSettings) -> int:
    """How many samples to either side a filtered sample depends on."""
    from mne.filter import create_filter

    if not settings.filters:
        return 0
    highest = max(settings.highpass or 0, settings.lowpass or 0, *(hz * 1.0025 + 0.5 for hz in settings.notch))
    if highest >= recording.rate / 2:
        raise CaiaError(
            f"{recording.path} is sampled at {recording.rate:g} Hz, so it holds nothing from {recording.rate / 2:g} Hz "
            "up. Keep --highpass, --lowpass and --notch below that."
        )
    taps = len(create_filter(None, recording.rate, settings.highpass, settings.lowpass, verbose="error"))
    return (taps + math.ceil(NOTCH_SECONDS * recording.rate) * bool(settings.notch)) // 2 + 1


class CleanContinuous:
    """The filter sees a straight line in place of each `hidden` stretch, given as a start and a stop in samples."""

    def __init__(
        self,
        recording: Continuous,
        mixed: tuple[np.ndarray, Any],
        settings: PreprocessSettings,
        scratch: Path,
        hidden: Sequence[tuple[int, int]] = (),
    ) -> None:
        self._signal, self._delay = recording.signal, delay_samples(recording, settings)
        (self._rows, self._mixing), self._hidden = mixed, hidden
        if settings.filters:
            rows = len(self._rows if self._mixing is None else self._mixing)
            self._signal = self._filter_into(scratch / uuid.uuid4().hex, recording, rows, settings)
            self._rows, self._mixing = np.arange(rows), None

    def _span(self, start: int, stop: int) -> np.ndarray:
        span = self._signal[self._rows, start:stop]
        return span if self._mixing is None else self._mixing @ span

    def _bridged(self, start: int, stop: int, begin: int, end: int) -> np.ndarray:
        """Return a span with its hidden stretches bridged. It lies between two breaks, at `begin` and `end`."""
        hidden = [(max(a, begin), min(b, end)) for a, b in self._hidden if a < stop and b > start]
        span = self._span(start, stop).astype(float, copy=bool(hidden))
        for a, b in hidden:
            ends = [self._span(at, at + 1) for at in (a - 1, b) if begin <= at < end] or [0 * span[:, :1]]
            inside = np.arange(max(a, start), min(b, stop))
            span[:, inside - start] = ends[0] + (ends[-1] - ends[0]) * (inside - a + 1) / (b - a + 1)
        return span

    def _filter_into(self, path: Path, recording: Continuous, rows: int, settings: PreprocessSettings) -> StoredArray:
        """In overlapping chunks, which gives what filtering from break to break would, in bounded memory."""
        reach, samples = filter_reach(recording, settings), recording.samples
        step = max(VALUES_PER_CHUNK // rows, 4 * reach)
        chunks = [(begin, at, end) for begin, end in pairwise(recording.breaks) for at in range(begin, end, step)]

        def chunk(bounds: tuple[int, int, int]) -> np.ndarray:
            begin, start, end = bounds
            first = max(begin, start - reach)
            span = self._bridged(first, min(end, start + step + reach), begin, end)
            kept = filtered(span, recording.rate, settings, "reflect_limited")[:, start - first :][:, :step]
            return np.ascontiguousarray(kept.T, np.float32)

        with path.open("wb") as file, progress(f"filtering {recording.path.name}", samples, "sample") as bar:
            for part in threaded(chunk, chunks):
                file.write(part.data)
                bar.update(len(part))
        return StoredArray.at(path, 0, np.dtype(np.float32), (rows, samples), "F")

    def blocks(self, places: np.ndarray, length: int) -> list[np.ndarray]:
        return nearby(places)

    def read(self, places: np.ndarray, first: int, length: int, centre: bool) -> np.ndarray:
        starts = places + self._delay + first
        return stretches(self._span(starts[0], starts[-1] + length), starts - starts[0], length, centre)


class CleanCut:
    """The epochs numbered in `cropped` are filtered over only the samples that are read."""

    def __init__(
        self, recording: Cut, mixed: tuple[np.ndarray, Any], settings: PreprocessSettings, cropped: Sequence[int] = ()
    ) -> None:
        self._read, self._filter = recording.read, None
        self._onset = delay_samples(recording, settings) - round(recording.times[0] * recording.rate)
        (self._rows, self._mixing), self._cropped = mixed, cropped
        self._filter_of = partial(epoch_filter, rate=recording.rate, settings=settings)
        if filter_reach(recording, settings):
            self._filter = self._filter_of(len(recording.times))

    def blocks(self, places: np.ndarray, length: int) -> list[np.ndarray]:
        step = max(1, VALUES_PER_BLOCK // (len(self._rows) * (length if self._filter is None else len(self._filter))))
        step = min(step, EPOCHS_PER_BLOCK)
        return np.split(np.arange(len(places)), range(step, len(places), step))

    def read(self, places: np.ndarray, first: int, length: int, centre: bool) -> np.ndarray:
        samples = slice(self._onset + first, self._onset + first + length)
        if self._filter is None:
            epochs = self._read(places, self._rows, samples)
        else:
            stored = self._read(places, self._rows, slice(None))
            epochs = stored @ self._filter[:, samples]
            if (cropped := np.isin(places, self._cropped)).any():
                epochs[cropped] = stored[cropped][:, :, samples] @ self._filter_of(length)
        if self._mixing is not None:
            epochs = self._mixing @ epochs
        if centre:
            return np.subtract(epochs, epochs[:, :, :1], dtype=np.result_type(epochs, np.float32)).astype(np.float32)
        return epochs.astype(np.float32, copy=False)


Clean = CleanContinuous | CleanCut


def _test_stretches(
    files: Sequence[Trials], recording: Continuous, span: Span, settings: PreprocessSettings
) -> list[tuple[int, int]]:
    """Return the samples of a recording's test trials, joined where they touch."""
    first, length = recorded_samples(recording.rate, span.rate, span.start, span.stop)
    places = [trials.places for trials in files if trials.split == "test" and trials.recording.path == recording.path]
    starts = np.sort(np.concatenate(places)) + delay_samples(recording, settings) + first
    apart = np.diff(starts) > length
    return list(zip(starts[np.r_[True, apart]].tolist(), (starts[np.r_[apart, True]] + length).tolist(), strict=True))


def cleaner(
    files: Sequence[Trials], names: Sequence[str], span: Span, settings: PreprocessSettings, scratch: Path
) -> Callable[[Trials], Clean]:
    """Cleans each recording once, and once more for its training trials if the filter would bring them test samples."""
    done: dict[tuple[Path, bool], Clean] = {}
    recordings = list(dict.fromkeys(trials.recording for trials in files))
    training_days = {trials.recording.day for trials in files if trials.split == "train" and len(trials.places)}

    def clean(trials: Trials) -> Clean:
        recording, near = trials.recording, trials.places[:0]
        if reach := filter_reach(recording, settings):
            held = span.within(recording, settings)
            if isinstance(recording, Cut):  # its filter sees no more than each epoch holds
                beyond = max(held.start - recording.times[0], recording.times[-1] - held.stop)
                reach = min(reach, math.ceil((beyond + abs(settings.trigger_delay)) * recording.rate))
            near = trials.places[overlaps_test(trials, files, held, reach)]
        if (key := (recording.path, bool(len(near)))) not in done:
            peers = [other for other in recordings if other.day == recording.day or recording.day not in training_days]
            mixed = mixing(recording, peers, names, settings)
            if isinstance(recording, Continuous):
                hidden = _test_stretches(files, recording, span, settings) if len(near) else ()
                done[key] = CleanContinuous(recording, mixed, settings, scratch, hidden)
            elif isinstance(recording, Cut):
                done[key] = CleanCut(recording, mixed, settings, near.tolist())
        return done[key]

    return clean
