"""Which channels, samples and trials go into the average."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stages.datasets.trials import Trials
from stages.errors import CaiaError, suggest


def pick_channels(wanted: Sequence[str], posterior: Sequence[str], trials: Trials) -> list[str]:
    """The channels to keep, spelt as in the file. Sets have a fixed order, whatever the release's."""
    sets = {"posterior": posterior, "all": sorted(trials.channels, key=str.lower)}
    names = [name for word in wanted for name in sets.get(word.lower(), [word])]
    spelling = {row: name for name, row in trials.channels.items()}
    return [spelling[row] for row in dict.fromkeys(rows_of(names, trials).tolist())]


def rows_of(names: Sequence[str], trials: Trials) -> np.ndarray:
    row_of = {name.lower(): row for name, row in trials.channels.items()}
    for name in names:
        if name.lower() not in row_of:
            raise CaiaError(
                f"{trials.path} has no channel '{name}'.{suggest(name, trials.channels)} "
                f"Give --channels some of: {' '.join(trials.channels)}."
            )
    return np.array([row_of[name.lower()] for name in names])


def pick_samples(times: np.ndarray, tmin: float, tmax: float, trials: Trials) -> np.ndarray:
    """The samples from tmin to tmax, both included. The last sample covers the step that follows it."""
    slack = (times[1] - times[0]) / 100
    end = times[-1] + times[1] - times[0]
    if tmin < times[0] - slack or tmax > end + slack:
        raise CaiaError(
            f"The window {tmin:g} to {tmax:g} s is outside the data: {trials.path} covers "
            f"{round(times[0], 4) + 0:g} to {end:.4g} s. Give --tmin and --tmax within that, in seconds."
        )
    samples = np.flatnonzero((times >= tmin - slack) & (times <= tmax + slack))
    if len(samples) < 2:
        raise CaiaError(f"The window {tmin:g} to {tmax:g} s holds fewer than two samples. Widen it.")
    return samples


def first_showings(images: np.ndarray, limit: int | None, seen: Counter[str]) -> np.ndarray:
    """Which trials are among their image's first `limit`. `seen` carries the counts from file to file."""
    taken = np.zeros(len(images), bool)
    for trial, image in enumerate(images.tolist()):
        if limit is None or seen[image] < limit:
            seen[image] += 1
            taken[trial] = True
    return taken
