"""Which channels, samples and repetitions go into the average."""

from collections.abc import Mapping, Sequence

import numpy as np

from stages.datasets.channels import POSTERIOR_EEG, POSTERIOR_MEG, matched, named_set
from stages.datasets.trials import Continuous, Cut, Recording
from stages.errors import CaiaError, a_few, suggest

LISTED_CHANNELS = 140


def shared_channels(recordings: Sequence[Recording]) -> list[str]:
    """Those that every recording has, as the first one spells and orders them."""
    names = list(recordings[0].channels)
    for recording in recordings[1:]:
        names = list(matched(names, recording.channels))
    if not names:
        paths = a_few(dict.fromkeys(str(recording.path) for recording in recordings))
        raise CaiaError(f"{paths} share no channel name. If they are different people's, put each in a sub-NN folder.")
    return names


def pick_channels(wanted: Sequence[str], recordings: Sequence[Recording]) -> list[str]:
    shared, first = shared_channels(recordings), recordings[0]
    spelling, names = {row: name for name, row in first.channels.items()}, []
    for word in wanted:
        members = named_set(word, shared)
        if members is not None:
            for recording in recordings:
                _require_set(word.lower(), members, recording)
        names += [spelling[row] for row in rows_of(members or [word], first.channels, first).tolist()]
    for recording in recordings:
        rows_of(names, recording.channels, recording)
    return list(dict.fromkeys(names))


def asked_for(wanted: Sequence[str], shared: Sequence[str]) -> set[str]:
    """The chosen channels that must be there: those that were named, and the members of a fixed set."""
    asked: set[str] = set()
    for word in wanted:
        if (members := named_set(word, shared)) in (None, POSTERIOR_EEG, POSTERIOR_MEG):
            asked.update(matched(members or [word], shared).values())
    return asked


def _require_set(word: str, members: Sequence[str], recording: Recording) -> None:
    present = matched(members, recording.channels)
    lacking = [name for name in members if name not in present]
    if lacking or not members:
        near = [name for name in members if name not in lacking]
        problem = f"lacks {len(lacking)} of the {len(members)} {word} channels ({a_few(lacking, 17)})"
        raise CaiaError(
            f"{recording.path} {problem if members else f'has no {word} channels'}. "
            f"It has: {a_few(recording.channels, LISTED_CHANNELS)}. "
            f"Pass --channels all, or names{': --channels ' + ' '.join(near) if near else ''}."
        )


def rows_of(
    names: Sequence[str], among: Mapping[str, int], recording: Recording, option: str = "channels"
) -> np.ndarray:
    found = matched(names, among)
    for name in names:
        if name not in found:
            why = "".join(
                f" Its {row} is {recording.left_out[row]}." for row in matched([name], recording.left_out).values()
            )
            raise CaiaError(
                f"{recording.path} has no channel '{name}'.{why or suggest(name, among)} "
                f"Give --{option} some of: {' '.join(among)}."
            )
    return np.array([among[found[name]] for name in names], int)


def as_recorded(recording: Recording, places: np.ndarray, rows: Sequence[int], start: float, stop: float) -> np.ndarray:
    """(places, rows, samples) from `start` to `stop` seconds, with zeros for a row of a trial that is not finite."""
    first, length = round(start * recording.rate), round(stop * recording.rate) - round(start * recording.rate) + 1
    if isinstance(recording, Cut):
        first = max(0, first - round(recording.times[0] * recording.rate))
        samples = recording.read(places, np.array(rows), slice(first, first + max(1, length)))
    else:
        assert isinstance(recording, Continuous)
        starts = np.clip(places + first, 0, max(0, recording.samples - length))
        samples = np.array([recording.signal[np.array(rows), at : at + length] for at in starts.tolist()])
    return np.where(np.isfinite(samples).all(axis=2, keepdims=True), samples, 0).astype(float, copy=False)


def pick_samples(times: np.ndarray, tmin: float, tmax: float, recording: Recording) -> np.ndarray:
    """The samples from tmin to tmax, both included. The last sample covers the step that follows it."""
    if not recording.has_time:
        return np.arange(1)
    slack = (times[1] - times[0]) / 100
    end = times[-1] + times[1] - times[0]
    if tmin < times[0] - slack or tmax > end + slack:
        raise CaiaError(
            f"The window {tmin:g} to {tmax:g} s is outside the data: {recording.path} covers "
            f"{round(times[0], 4) + 0:g} to {end:.4g} s. Give --tmin and --tmax within that, in seconds."
        )
    samples = np.flatnonzero((times >= tmin - slack) & (times <= tmax + slack))
    if len(samples) < 2:
        raise CaiaError(f"The window {tmin:g} to {tmax:g} s holds fewer than two samples. Widen it.")
    return samples


def turns(images: np.ndarray) -> np.ndarray:
    """How many times each trial's image had been shown before."""
    by_image = np.argsort(images, kind="stable")
    earlier = np.empty(len(images), int)
    earlier[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    return earlier
