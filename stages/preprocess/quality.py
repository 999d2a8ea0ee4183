"""What to know about a subject's data before trusting a score from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stages.datasets.ledger import totals
from stages.datasets.trials import SPLITS, Cut, Recording, Trials
from stages.preprocess.averaging import Averaged
from stages.preprocess.screening import left_out
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span, onsets

FEWEST_HALVED = 10

UNTIMED = (
    "The epochs do not say when they were recorded, so training trials that overlap a test trial could not be "
    "dropped. An onset column in the table allows that."
)
RELEASED_UNTIMED = (
    "The folds mix trials that were recorded side by side, and this release does not say which of them overlap. "
    "The raw release allows dropping those."
)
NO_BASELINE = "The epochs hold nothing from before the picture, so no baseline was subtracted, as with --no-baseline."


def _reliability(averaged: Averaged, times: np.ndarray) -> dict[str, Any] | None:
    """At each time, the correlation between odd and even showings of what sets each picture apart.

    Only training pictures are used, so that choosing a window by this does not look at the test.
    """
    pictures = len(averaged.splits["train"].halves[0])
    if pictures < min(FEWEST_HALVED, max(2, len(averaged.splits["train"].images))):
        return None
    even, odd = (half - half.mean(axis=0) for half in averaged.splits["train"].halves)

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("nct,nct->t", left, right, dtype=np.float64)

    size = np.sqrt(product(even, even) * product(odd, odd))
    r = np.round(product(even, odd) / np.where(size > 0, size, 1), 4)
    peak = {"peak": float(r.max()), "peak_time": float(times[r.argmax()])}
    return {"split": "train", "pictures": pictures, **peak, "times": times.tolist(), "r": r.tolist()}


def summary(files: Sequence[Trials], averaged: Averaged, times: np.ndarray) -> dict[str, Any]:
    trials = {}
    for split in SPLITS:
        kept, dropped = int(averaged.splits[split].repetitions.sum()), left_out(files, split)
        usable = sum(len(each.places) for each in files if each.split == split)
        dropped |= {f"beyond --{split}-repetitions": usable - kept} if usable > kept else {}
        trials[split] = {"found": kept + sum(dropped.values()), "kept": kept, "dropped": dropped}
    alignment = totals(each.recording for each in files)
    return {
        "trials": trials,
        "alignment": alignment,
        "reliability": _reliability(averaged, times),
    }


def _lacks_baseline(recording: Recording, span: Span, settings: PreprocessSettings) -> bool:
    wanted = settings.baseline and isinstance(recording, Cut) and not recording.published and recording.is_waveform
    return wanted and span.within(recording, settings).start >= 0


def cautions(files: Sequence[Trials], kept: Sequence[Trials], span: Span, settings: PreprocessSettings) -> list[str]:
    """`files` are the trials as they were shown, before any was dropped or split into folds."""
    found = [caution for trials in files for caution in trials.recording.cautions]
    tested = {trials.recording.path for trials in kept if trials.split == "test" and len(trials.places)}
    for trials in kept:
        recording = trials.recording
        mixed = trials.split == "train" and len(trials.places) and recording.path in tested and recording.has_time
        if mixed and isinstance(recording, Cut) and onsets(trials) is None:
            found += [RELEASED_UNTIMED] * bool(settings.fold) if recording.published else [UNTIMED]
        found += [NO_BASELINE] * _lacks_baseline(recording, span, settings)
    return list(dict.fromkeys(found))
