"""What to know about a subject's data before trusting a score from it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stages.datasets.labels import CONCEPT_RULES
from stages.datasets.trials import SPLITS, Continuous, Cut, Split, Trials
from stages.preprocess.averaging import Averaged
from stages.preprocess.cleaning import filter_reach
from stages.preprocess.screening import left_out, unit_scales
from stages.preprocess.selection import rows_of
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span, onsets, overlaps_test

FLAT, NOISY = 1e-3, 5  # a channel's typical deviation, over the median channel's
SAMPLED_TRIALS, SAMPLED_SECONDS = 9, 0.25  # of each recording and split, to find that
SAMPLED_RESPONSES = 256
FEWEST_HALVED = 10
FEWEST_REPEATS, BLOCKED_SHARE, DEVIATIONS = 10, 0.4, 3

BLOCKED = (
    "Pictures were shown in blocks by class. Slow drift then marks each class as well as the brain does, "
    "and can fake a score. Only a shuffled order rules that out."
)
UNTIMED = (
    "The epochs do not say when they were recorded, so training trials that overlap a test trial could not be "
    "dropped. An onset column in the table allows that."
)
RELEASED_UNTIMED = (
    "The folds mix trials that were recorded side by side, and this release does not say which of them overlap. "
    "The raw release allows dropping those."
)
NO_BASELINE = "The epochs hold nothing from before the picture, so no baseline was subtracted, as with --no-baseline."
FILTERED = (
    "The filter spreads some of the test trials' signal into training trials recorded near them, and so into the "
    "whitener. Check the score without --highpass, --lowpass and --notch, or show test pictures in runs of their own."
)


def _spreads(trials: Trials, inputs: Sequence[str]) -> np.ndarray:
    """Each channel's typical deviation as it was recorded. A new reference would hide a flat one."""
    recording, places = trials.recording, trials.places[:: math.ceil(len(trials.places) / SAMPLED_TRIALS)]
    rows, length = rows_of(inputs, recording.channels, recording), round(SAMPLED_SECONDS * recording.rate)
    if isinstance(recording, Cut) and not recording.is_waveform:  # a neuron may be silent in most trials
        places = trials.places[:: math.ceil(len(trials.places) / SAMPLED_RESPONSES)]
        return np.nan_to_num(recording.read(places, rows, slice(None)).std((0, 2)))
    if isinstance(recording, Cut):
        sampled = list(recording.read(places, rows, slice(0, length)))
    elif isinstance(recording, Continuous):
        starts = np.clip(places, 0, recording.samples - length)
        sampled = [recording.signal[rows, start : start + length] for start in starts]
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.median([np.std(each - each[:, :1].astype(float), axis=1) for each in sampled], axis=0))


def _odd_channels(files: Sequence[Trials], inputs: Sequence[str]) -> dict[str, list[str]]:
    """Those that are so in any one recording."""
    flat, noisy = np.zeros((2, len(inputs)), bool)
    for trials in (
        each for each in files if len(each.places) and (each.recording.is_waveform or each.split == "train")
    ):
        spreads, scales = _spreads(trials, inputs), unit_scales(trials.recording, inputs)
        for kind in (scales == scale for scale in set(scales)):
            usual = np.median(spreads[kind & (spreads > 0)]) if spreads[kind].any() else 0
            flat |= kind & (spreads <= FLAT * usual)
            noisy |= kind & (spreads > NOISY * usual) & trials.recording.is_waveform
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
    return {"trials": trials, **_odd_channels(files, inputs), "reliability": _reliability(averaged, times)}


def _runs_together(order: np.ndarray) -> bool:
    """Whether equal labels follow each other far more often than in a shuffled order."""
    counts = np.unique(order, return_counts=True)[1]
    repeats, followed = len(order) - len(counts), int(np.sum(order[1:] == order[:-1]))
    by_chance = float(np.sum(counts * (counts - 1))) / max(1, len(order))
    needed = max(BLOCKED_SHARE * (repeats - by_chance), DEVIATIONS * by_chance**0.5)
    return repeats >= FEWEST_REPEATS and followed - by_chance > needed


def _in_blocks(files: Sequence[Trials]) -> bool:
    images: dict[Split, list[str]] = {split: [] for split in SPLITS}
    concepts: dict[Split, list[str]] = {split: [] for split in SPLITS}
    for trials in files:
        if not isinstance(trials.recording, Cut) or not trials.recording.published:  # those are stored sorted
            order = np.argsort(trials.places if (seconds := onsets(trials)) is None else seconds)
            images[trials.split] += trials.images[order].tolist()
            concepts[trials.split] += trials.concepts[order].tolist()
    groupings, pictures = [concepts], {*images["train"], *images["test"]}
    # With too few classes to hold any out, each picture is a concept. Its folder or name still tells its class.
    for rule in ("folder", "name") if len(pictures) == len({*concepts["train"], *concepts["test"]}) else ():
        class_of = {image: CONCEPT_RULES[rule](image) for image in pictures}
        classes = {split: [class_of[image] for image in images[split]] for split in SPLITS}
        groupings += [classes] if set(classes["train"]) & set(classes["test"]) else []
    return any(_runs_together(np.array(labels[split])) for labels in groupings for split in SPLITS)


def _cleaning_cautions(files: Sequence[Trials], span: Span, settings: PreprocessSettings) -> list[str]:
    found = set()
    for trials in files:
        recording, held = trials.recording, span.within(trials.recording, settings)
        reach = filter_reach(recording, settings)
        if isinstance(recording, Cut):
            reach = min(reach, len(recording.times))
            if settings.baseline and held.start >= 0 and not recording.published and recording.is_waveform:
                found.add(NO_BASELINE)
        if reach and overlaps_test(trials, files, held, reach).any():
            found.add(FILTERED)
    return sorted(found)


def cautions(files: Sequence[Trials], kept: Sequence[Trials], span: Span, settings: PreprocessSettings) -> list[str]:
    """`files` are the trials as they were shown, before any was dropped or split into folds."""
    found = [caution for trials in files for caution in trials.recording.cautions]
    tested = {trials.recording.path for trials in kept if trials.split == "test" and len(trials.places)}
    for trials in kept:
        recording = trials.recording
        mixed = trials.split == "train" and len(trials.places) and recording.path in tested and recording.has_time
        if mixed and isinstance(recording, Cut) and onsets(trials) is None:
            found += [RELEASED_UNTIMED] * bool(settings.fold) if recording.published else [UNTIMED]
    return list(dict.fromkeys(found + [BLOCKED] * _in_blocks(files))) + _cleaning_cautions(kept, span, settings)
