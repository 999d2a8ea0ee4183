"""Which channels, samples and repetitions go into the average."""

from collections.abc import Mapping, Sequence

import numpy as np

from stages.datasets.channels import named_set, plain
from stages.datasets.trials import Recording
from stages.errors import CaiaError, a_few, suggest

LISTED_CHANNELS = 140


def shared_channels(recordings: Sequence[Recording]) -> list[str]:
    """Those that every recording has, as the first one spells and orders them."""
    shared = set.intersection(*({plain(name) for name in recording.channels} for recording in recordings))
    names = [name for name in recordings[0].channels if plain(name) in shared]
    if not names:
        paths = a_few(dict.fromkeys(str(recording.path) for recording in recordings))
        raise CaiaError(f"{paths} share no channel name. If they are different people's, put each in a sub-NN folder.")
    return names


def pick_channels(wanted: Sequence[str], recordings: Sequence[Recording]) -> list[str]:
    shared = shared_channels(recordings)
    names = []
    for word in wanted:
        members = named_set(word, shared)
        if members is None:
            names.append(word)
            continue
        for recording in recordings:
            _require_set(word.lower(), members, recording)
        names += members
    for recording in recordings:
        rows_of(names, recording.channels, recording)
    spelling = {row: name for name, row in recordings[0].channels.items()}
    return [spelling[row] for row in dict.fromkeys(rows_of(names, recordings[0].channels, recordings[0]).tolist())]


def _require_set(word: str, members: Sequence[str], recording: Recording) -> None:
    present = {plain(name) for name in recording.channels}
    lacking = [name for name in members if plain(name) not in present]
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
    row_of = {plain(name): row for name, row in among.items()} | dict(among)
    for name in names:
        if plain(name) not in row_of:
            raise CaiaError(
                f"{recording.path} has no channel '{name}'.{suggest(name, among)} "
                f"Give --{option} some of: {' '.join(among)}."
            )
    return np.array([row_of.get(name, row_of[plain(name)]) for name in names], int)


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
