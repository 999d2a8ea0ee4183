"""Gives continuous and ready-cut recordings one face: blocks of baseline-corrected, resampled epochs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stages.datasets.trials import Cut, Trials
from stages.dsp.epoching import epocher
from stages.errors import CaiaError
from stages.preprocess.cleaning import Clean
from stages.preprocess.selection import pick_samples
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import EPOCH, Span

FEWEST_NOISE_SAMPLES = 4


@dataclass(frozen=True, eq=False)
class Cutter:
    trials: Trials
    blocks: list[np.ndarray]  # trial numbers
    cut: Callable[[np.ndarray], np.ndarray]  # a block to (trials, channels, samples)
    times: np.ndarray  # of the window
    window: slice  # of the samples that `cut` gives
    noise: slice | None  # the samples that the whitener learns from, if it learns from these trials


def _run_of(samples: np.ndarray, among: np.ndarray) -> slice:
    start = int(np.searchsorted(among, samples[0]))
    return slice(start, start + len(samples))


def cutter_for(trials: Trials, clean: Clean, span: Span, settings: PreprocessSettings, whitens: bool) -> Cutter:
    recording, span = trials.recording, span.within(trials.recording, settings)
    published = isinstance(recording, Cut) and recording.published
    whole = epocher(recording.rate, span.rate, span.start, span.stop, settings.baseline and not published)
    window = pick_samples(whole.times, settings.tmin, settings.tmax, recording)
    if not published:  # resampling may or may not reach an epoch's very end, and every rate must give the same times
        window = window[whole.times[window] < max(EPOCH[1], settings.tmax) - 1e-6]
    noise = np.flatnonzero((whole.times > -1e-6) & (whole.times < EPOCH[1] - 1e-6))
    teaches_whitener = whitens and trials.split == "train"
    if teaches_whitener and len(noise) < FEWEST_NOISE_SAMPLES:
        raise CaiaError(f"{recording.path} has too little of the second after onset to whiten by. Use --whiten none.")
    needed = np.union1d(window, noise) if teaches_whitener else window
    narrowed, centre = whole.keeping(needed), settings.baseline and not published and whole.first < 0
    is_plain_slice = span.rate == recording.rate and not centre and needed[-1] - needed[0] == len(needed) - 1
    first, length = (whole.first + needed[0], len(needed)) if is_plain_slice else (whole.first, len(whole.matrix))

    def cut(block: np.ndarray) -> np.ndarray:
        epochs = clean.read(trials.places[block], first, length, centre)
        return epochs if is_plain_slice else narrowed.apply(epochs)

    return Cutter(
        trials,
        clean.blocks(trials.places, length),
        cut,
        whole.times[window],
        _run_of(window, needed),
        _run_of(noise, needed) if teaches_whitener else None,
    )
