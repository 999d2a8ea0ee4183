"""Gives continuous and ready-cut recordings one face: blocks of epochs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stages.datasets.trials import ContinuousTrials, CutTrials, Trials, within_quota
from stages.dsp.epoching import BASELINE_SECONDS, epocher, nearby
from stages.errors import CaiaError
from stages.preprocess.selection import pick_samples
from stages.preprocess.settings import PreprocessSettings

DEFAULT_RATE = 250
EPOCH = (-0.2, 1.0)  # seconds; what NICE, ATM and UBP cut. They estimate the noise from 0 to its end
WIDEST = (-1.0, 3.0)
TRIALS_PER_BLOCK = 256


@dataclass(frozen=True)
class Cutter:
    trials: Trials
    kept: np.ndarray  # trial numbers, ascending
    blocks: list[np.ndarray]  # positions in `kept`
    cut: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (trial numbers, rows) to (trials, rows, samples)
    rate: float
    times: np.ndarray  # of the window
    window: slice  # of the samples that `cut` gives
    noise: slice | None = None  # the samples that the whitener learns from, if it learns from this file


def cutter_for(trials: Trials, usable: np.ndarray, settings: PreprocessSettings) -> Cutter:
    if isinstance(trials, ContinuousTrials):
        return _from_continuous(trials, usable, settings)
    assert isinstance(trials, CutTrials)
    return _from_cut(trials, usable, settings)


def _run_of(samples: np.ndarray, among: np.ndarray) -> slice:
    start = int(np.searchsorted(among, samples[0]))
    return slice(start, start + len(samples))


def _from_continuous(trials: ContinuousTrials, usable: np.ndarray, settings: PreprocessSettings) -> Cutter:
    if settings.tmin < WIDEST[0] or settings.tmax > WIDEST[1]:
        raise CaiaError(
            f"The window {settings.tmin:g} to {settings.tmax:g} s is outside the data: a trial of {trials.path} "
            f"covers at most {WIDEST[0]:g} to {WIDEST[1]:g} s. Give --tmin and --tmax within that, in seconds."
        )
    rate = float(settings.sfreq or DEFAULT_RATE)
    # Whole baselines keep the onset on the sampling grid.
    start = min(EPOCH[0], math.floor(round(settings.tmin / BASELINE_SECONDS, 6)) * BASELINE_SECONDS)
    whole = epocher(trials.rate, rate, start, max(EPOCH[1], settings.tmax))
    window = pick_samples(whole.times, settings.tmin, settings.tmax, trials)
    noise = np.flatnonzero((whole.times > -1e-6) & (whole.times < EPOCH[1] - 1e-6))
    teaches_whitener = trials.split == "train" and settings.whiten != "none"
    needed = np.union1d(window, noise) if teaches_whitener else window
    narrowed = whole.keeping(needed)
    kept = np.flatnonzero(usable & whole.fits(trials.onsets, trials.signal.shape[1]))
    kept = kept[within_quota(trials.images[kept], trials.quota)]
    return Cutter(
        trials,
        kept,
        nearby(trials.onsets[kept]) if len(kept) else [],
        lambda numbers, rows: narrowed.cut(trials.signal, trials.onsets[numbers], rows),
        rate,
        whole.times[window],
        _run_of(window, needed),
        _run_of(noise, needed) if teaches_whitener else None,
    )


def _from_cut(trials: CutTrials, usable: np.ndarray, settings: PreprocessSettings) -> Cutter:
    if settings.whiten != "all" or settings.sfreq not in (None, trials.rate):
        raise CaiaError(
            f"{trials.path} is already whitened and at {trials.rate:g} Hz. "
            "Leave out --whiten and --sfreq, or start from the raw release."
        )
    window = pick_samples(trials.times, settings.tmin, settings.tmax, trials)

    def cut(numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        image, repetition = trials.places[numbers].T[:, :, None]
        return trials.epochs[image, repetition, rows, window[0] : window[-1] + 1].astype(np.float32)

    kept = np.flatnonzero(usable)
    blocks = [np.arange(at, min(at + TRIALS_PER_BLOCK, len(kept))) for at in range(0, len(kept), TRIALS_PER_BLOCK)]
    return Cutter(trials, kept, blocks, cut, trials.rate, trials.times[window], slice(None))
