"""Refuses a run that is there twice, whatever its name and format, also if it was cropped, filtered or cut into epochs.

Two runs may show the same pictures in the same order and evoke the same responses. Only copies share their noise.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import cast

import numpy as np

from stages.datasets.trials import Continuous, Cut, Recording, Trials
from stages.errors import CaiaError
from stages.preprocess.selection import as_recorded, rows_of, shared_channels

WINDOW, SHORTEST, STEP = (-0.2, 0.6), 0.24, 0.02  # seconds
LEAD = 6  # values of an outline, which all come before the picture if the recording starts early enough
MOST_CHANNELS, MOST_SHOWINGS = 16, 100
COMPARED, ENOUGH = 12, 4  # trials of a pair of runs, and how many of those must be the same
SHARED_PICTURES = 0.1  # of the smaller run's; with fewer, two runs are not compared
SAME, SAME_WITHOUT_BASELINE = 0.75, 0.99  # correlations; after the picture, the responses are alike too
PROBES = 16

Showings = dict[str, list[int]]  # the places of each picture
Outline = Callable[[Recording, int, float, float], np.ndarray]


def _content(recording: Recording, rows: Sequence[int]) -> object:
    """Equal for exact copies, even if their tables differ. None if it is too plain to tell."""
    length = recording.count if isinstance(recording, Cut) else cast(Continuous, recording).samples
    places = np.unique(np.linspace(0, length - 1, PROBES).astype(int))
    values = as_recorded(recording, places, rows, *_window([recording])).astype(np.float32)
    return (length, len(recording.channels), values.tobytes()) if np.ptp(values, axis=0).any() else None


def _window(recordings: Sequence[Recording]) -> tuple[float, float]:
    cut = [each.times for each in recordings if isinstance(each, Cut)]
    return max([WINDOW[0], *(times[0] for times in cut)]), min([WINDOW[1], *(times[-1] for times in cut)])


def _outline(recording: Recording, place: int, rows: Sequence[int], start: float, stop: float) -> np.ndarray:
    """A trial's slopes, about 5 to 20 Hz, which the usual filters, rates and references leave alone."""
    samples = as_recorded(recording, np.array([place]), rows, start, stop)[0]
    sums = np.cumsum(samples - samples[:, :1], axis=1)
    times = (round(start * recording.rate) + np.arange(sums.shape[1]) + 0.5) / recording.rate
    sums = np.array([np.interp(np.arange(start, stop, STEP), times, row) for row in sums])
    slopes = sums[:, 4:] - 2 * sums[:, 2:-2] + sums[:, :-4]
    return slopes - slopes.mean(axis=0) * (len(rows) > 2)


def _likeness(trial: np.ndarray, others: np.ndarray) -> float:
    """With the other that is most like it after the lead, the lower correlation of the lead and the rest."""
    if len(trial) > 3:  # without the strongest pattern, in which a filter would spread a large response into the lead
        strongest = np.linalg.eigh(trial @ trial.T)[1][:, -1:]
        trial, others = (each - strongest @ (strongest.T @ each) for each in (trial, others))

    def correlations(part: slice) -> np.ndarray:
        sizes = np.linalg.norm(trial[:, part]) * np.linalg.norm(others[:, :, part], axis=(1, 2))
        return np.tensordot(others[:, :, part], trial[:, part]) / np.where(sizes > 0, sizes, np.inf)

    lead, rest = correlations(slice(LEAD)), correlations(slice(LEAD, None))
    return float(min(lead[rest.argmax()], rest.max()))


def _twice(one: Recording, other: Recording) -> CaiaError:
    return CaiaError(
        f"{one.path} and {other.path} hold the same signal, so one run is there twice. Move one of them away."
    )


def _share_trials(small: Recording, large: Recording, showings: Mapping[Recording, Showings], outline: Outline) -> bool:
    pictures, (start, stop) = sorted(showings[small].keys() & showings[large].keys()), _window([small, large])
    if len(pictures) < SHARED_PICTURES * len(showings[small]) or stop - start < SHORTEST:
        return False
    compared = [(place, image) for image in pictures[:COMPARED] for place in showings[small][image]][:COMPARED]
    trials = [outline(small, place, start, stop) for place, _ in compared]
    limit, same = SAME if start < WINDOW[0] / 2 else SAME_WITHOUT_BASELINE, 0
    for row, (_, image) in enumerate(compared):
        others = np.array([outline(large, place, start, stop) for place in showings[large][image][:MOST_SHOWINGS]])
        # A signal that is the same in every trial, such as a test tone, proves nothing.
        same += _likeness(trials[row], others) > limit > _likeness(trials[row], trials[row - 1][None])
    return same >= ENOUGH


def require_no_twins(files: Sequence[Trials], odd: Collection[str]) -> None:
    """The `odd` channels are not compared, since a copy may have had them repaired."""
    showings: dict[Recording, Showings] = {trials.recording: defaultdict(list) for trials in files}
    if len(showings) < 2:
        return
    for trials in files:
        for image, place in zip(trials.images.tolist(), trials.places.tolist(), strict=True):
            showings[trials.recording][image].append(place)
    shared = shared_channels(list(showings))
    names = ([name for name in shared if name not in odd] or shared)[:MOST_CHANNELS]
    rows = {each: rows_of(names, each.channels, each).tolist() for each in showings}
    seen: dict[object, Recording] = {}
    for recording in showings:
        if (content := _content(recording, rows[recording])) and seen.setdefault(content, recording) is not recording:
            raise _twice(seen[content], recording)
    outline = cache(lambda recording, place, start, stop: _outline(recording, place, rows[recording], start, stop))
    counts = {each: sum(map(len, showings[each].values())) for each in showings if each.is_waveform}
    for small, large in combinations(sorted(counts, key=counts.__getitem__), 2):
        if _share_trials(small, large, showings, outline):
            raise _twice(small, large)
