"""Finds the pictures of a table that fill the time between trials, such as a fixation cross or a mask."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stages.datasets.catalogue import file_name

FILLER = re.compile(r"(?<![a-z])(fix(ation)?(cross|dot|point|spot)?|crosshair|blank|isi|iti|instructions?)(?![a-z])")
PERHAPS = re.compile(r"(?<![a-z])(cross|circle|dot|plus|mask|gr[ae]y|rest|cue|feedback)(?![a-z])|^\+\.")
MOST_FILLERS, FEWEST_PICTURES = 4, 8
BETWEEN_MOST = 0.8  # of the other trials


def _named(names: Sequence[str], labels: Sequence[str], words: re.Pattern[str]) -> set[str]:
    """Return the pictures that only ever have such a label. Many are a condition, unless they part the trials."""
    matches = {label: bool(words.search(label.lower())) for label in set(labels)}
    labelled = np.array([matches[label] for label in labels])
    pictures = set(np.array(names)[labelled].tolist()) - set(np.array(names)[~labelled].tolist())
    alternate = (labelled[:-1] & ~labelled[1:]).sum() >= BETWEEN_MOST * max(1, (~labelled).sum())
    return pictures if len(pictures) <= MOST_FILLERS or alternate else set()


def _between_trials(names: np.ndarray, frequent: Sequence[str]) -> set[str]:
    """Return those of the frequent pictures that come between nearly every two trials."""
    trials = np.cumsum(~np.isin(names, frequent))
    return {name for name in frequent if len(set(trials[names == name].tolist())) >= BETWEEN_MOST * trials[-1]}


def fillers(names: Sequence[str], kinds: Sequence[str]) -> set[str]:
    """`names` are the pictures in the order shown, and `kinds` what the table calls each of those events."""
    counts = Counter(names)
    if len(counts) < FEWEST_PICTURES:
        return set()
    files = [file_name(name) for name in names]
    ranked = counts.most_common(MOST_FILLERS + 1)
    frequent = [name for name, count in ranked if count > 2 * ranked[-1][1]]
    perhaps = _named(names, files, PERHAPS) | _named(names, kinds, PERHAPS)
    sure = _named(names, files, FILLER) | _named(names, kinds, FILLER)
    return (
        sure
        | (perhaps if len(perhaps) > MOST_FILLERS else perhaps.intersection(frequent))
        | _between_trials(np.array(names), frequent)
    )
