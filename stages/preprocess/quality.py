"""What to know about a subject's data before trusting a score from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stages.datasets.trials import SPLITS, Cut, Split, Trials
from stages.preprocess.averaging import Averaged
from stages.preprocess.screening import left_out, unit_scales

FLAT, NOISY = 1e-3, 5  # a channel's typical deviation, over the median channel's
FEWEST_HALVED = 10
FEWEST_REPEATS, BLOCKED_SHARE = 10, 0.4

BLOCKED = (
    "Pictures were shown in blocks by class. Slow drift then marks each class as well as the brain does, "
    "and can fake a score. Only a shuffled order rules that out."
)
UNTIMED = (
    "The epochs do not say when they were recorded, so training trials that overlap a test trial could not be "
    "dropped. An onset column in the table allows that."
)


def _odd_channels(averaged: Averaged, inputs: Sequence[str]) -> dict[str, list[str]]:
    """Those that are so in any one recording."""
    flat, noisy = np.zeros((2, len(inputs)), bool)
    for cutter, spreads in averaged.spreads.items():
        scales = unit_scales(cutter.trials.recording, inputs)
        for kind in (scales == scale for scale in set(scales)):
            usual = np.median(spreads[kind & (spreads > 0)]) if spreads[kind].any() else 0
            flat |= kind & (spreads <= FLAT * usual)
            noisy |= kind & (spreads > NOISY * usual)
    return {"flat_channels": np.array(inputs)[flat].tolist(), "noisy_channels": np.array(inputs)[noisy].tolist()}


def _reliability(averaged: Averaged, times: np.ndarray) -> dict[str, Any] | None:
    """At each time, the correlation between odd and even showings of what sets each picture apart.

    Training pictures are used if they were repeated, so that choosing a window by this does not look at the test.
    """
    pictures = {split: len(averaged.splits[split].halves[0]) for split in SPLITS}
    split: Split = "train" if pictures["train"] >= min(FEWEST_HALVED, max(2, pictures["test"])) else "test"
    if pictures[split] < 2:
        return None
    even, odd = (half - half.mean(axis=0) for half in averaged.splits[split].halves)

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("nct,nct->t", left, right, dtype=np.float64)

    size = np.sqrt(product(even, even) * product(odd, odd))
    r = np.round(product(even, odd) / np.where(size > 0, size, 1), 4)
    peak = {"peak": float(r.max()), "peak_time": float(times[r.argmax()])}
    return {"split": split, "pictures": pictures[split], **peak, "times": times.tolist(), "r": r.tolist()}


def summary(files: Sequence[Trials], averaged: Averaged, inputs: Sequence[str], times: np.ndarray) -> dict[str, Any]:
    trials = {}
    for split in SPLITS:
        kept, dropped = int(averaged.splits[split].repetitions.sum()), left_out(files, split)
        usable = sum(len(each.places) for each in files if each.split == split)
        dropped |= {f"beyond --{split}-repetitions": usable - kept} if usable > kept else {}
        trials[split] = {"found": kept + sum(dropped.values()), "kept": kept, "dropped": dropped}
    return {"trials": trials, **_odd_channels(averaged, inputs), "reliability": _reliability(averaged, times)}


def _in_blocks(files: Sequence[Trials]) -> bool:
    """Whether repeats of a concept follow each other far more often than in a shuffled order."""
    by_recording: dict[object, list[Trials]] = {}
    for trials in files:
        if not isinstance(trials.recording, Cut) or not trials.recording.published:  # those are stored sorted
            by_recording.setdefault(trials.recording.path, []).append(trials)
    if not by_recording:
        return False
    runs = [
        np.concatenate([each.concepts for each in parts])[np.argsort(np.concatenate([each.places for each in parts]))]
        for parts in by_recording.values()
    ]
    order = np.concatenate(runs)
    counts = np.unique(order, return_counts=True)[1]
    repeats, followed = len(order) - len(counts), int(np.sum(order[1:] == order[:-1]))
    by_chance = float(np.sum(counts * (counts - 1))) / len(order)
    return repeats >= FEWEST_REPEATS and followed - by_chance > BLOCKED_SHARE * (repeats - by_chance)


def cautions(files: Sequence[Trials]) -> list[str]:
    """From the trials as they were shown, before any is dropped."""
    found = [caution for trials in files for caution in trials.recording.cautions]
    tested = {trials.recording.path for trials in files if trials.split == "test" and len(trials.places)}
    for trials in files:
        recording = trials.recording
        mixed = trials.split == "train" and len(trials.places) and recording.path in tested
        if mixed and isinstance(recording, Cut) and recording.onsets is None and not recording.published:
            found.append(UNTIMED)
    return list(dict.fromkeys(found + [BLOCKED] * _in_blocks(files)))
