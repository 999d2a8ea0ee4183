"""Finds dead and wild channels."""

import math
from collections.abc import Sequence

import numpy as np

from stages.datasets.trials import Continuous, Cut, Trials
from stages.preprocess.screening import unit_scales
from stages.preprocess.selection import rows_of

FLAT, NOISY = 1e-3, 5  # a channel's typical deviation, over the median channel's
SAMPLED_TRIALS, SAMPLED_SECONDS = 9, 0.25  # of each recording and split, to find that
SAMPLED_RESPONSES = 256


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


def odd_channels(files: Sequence[Trials], inputs: Sequence[str]) -> dict[str, list[str]]:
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
