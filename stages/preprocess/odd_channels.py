"""Tells from their samples which rows hold no brain signal, and which channels are dead or wild.

A row is always judged against the others, so a recording that is coarse, clipped or filtered throughout has no odd one.
"""

from collections.abc import Sequence

import numpy as np

from stages.preprocess.settings import PreprocessSettings

NO_SIGNAL, FLAT, NOISY = "holds steps, pulses or counts", "flat", "noisy"

SMALLEST, LARGEST = 1 / 20, 8  # a working channel's deviation, over the usual one
ALIKE = 3  # deviations within this factor are of one group
TYPICAL = {"eeg": 1e-5, "mag": 2e-13, "grad": 5e-12}  # deviations, in MNE's units
ENOUGH_FOR_A_GROUP = 8
FOLLOWING = 0.7  # correlation with another channel
SELDOM = 0.25  # of the samples
FEWEST_TURNS = 10  # a second; even alpha waves alone have 20
FEW_LEVELS = 16
FEWEST_TO_TELL = 12  # trials of responses
NOTCH_HERTZ = 4  # to either side, which covers a taper's main lobe


def _correlations(samples: np.ndarray) -> np.ndarray:
    """Between rows, without sign, and zero for a row with itself. Large trials weigh no more than small ones."""
    centred = samples - samples.mean(axis=2, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=2, keepdims=True), np.finfo(float).tiny)
    rows = np.hstack(list(centred))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
    return np.abs(rows @ rows.T) * (1 - np.eye(len(rows)))


def _far_below(values: np.ndarray, limit: float, factor: float) -> np.ndarray:
    """Compared with the liveliest rows, because a headset may store three others for each electrode."""
    return (values < limit) & (factor * values < np.quantile(values, 0.9, method="higher"))


def _turns(steps: np.ndarray) -> np.ndarray:
    """How often each row changes direction in a trial."""
    signs = (np.sign(row[row != 0]) for row in steps.transpose(1, 0, 2))
    return np.array([np.count_nonzero(np.diff(each)) for each in signs]) / len(steps)


def _housekeeping(samples: np.ndarray, rate: float) -> np.ndarray:
    """Rows that hold, count, take a few levels, or do nothing between sharp edges."""
    steps = np.diff(samples)
    turns = _turns(steps) * rate / steps.shape[2]
    ordered = np.sort(samples)
    levels = 1 + np.count_nonzero(np.diff(ordered), axis=2).mean(axis=0)
    extreme = ((ordered == ordered[:, :, :1]) | (ordered == ordered[:, :, -1:])).mean(axis=(0, 2))
    digital = _far_below((steps != 0).mean(axis=(0, 2)), SELDOM, 3) | _far_below(turns, FEWEST_TURNS, 5)
    digital |= _far_below(levels, FEW_LEVELS, 4) & (extreme > SELDOM)  # coarse EEG seldom takes its outer levels
    # The share of samples that carry the change: 0.64 for noise, and next to none for a noisy or filtered trigger.
    sizes = np.abs(steps - np.median(steps, axis=2, keepdims=True))
    busy = np.square(sizes.mean(axis=2)) / np.maximum(np.square(sizes).mean(axis=2), np.finfo(float).tiny)
    suspect = digital | _far_below(np.median(busy, axis=0), SELDOM, 3)
    if not suspect.any():
        return suspect
    # A coarse or clipped electrode still follows its neighbours, and a sharp response reaches many channels.
    follows = _correlations(samples) > FOLLOWING
    widespread = ~digital & (follows[:, ~digital].sum(axis=1) >= max(2, (~digital).sum() / 4))
    return suspect & ~((follows[:, ~suspect].any(axis=1) | widespread) & (turns >= FEWEST_TURNS))


def deviations(samples: np.ndarray, rate: float, settings: PreprocessSettings) -> np.ndarray:
    """Of each trial and row, without drift and without the frequencies that will be filtered out."""
    ramp = np.linspace(-1, 1, samples.shape[2])
    rest = samples - samples[:, :, :1]  # which leaves a constant exactly zero
    rest -= (rest @ ramp / (ramp @ ramp))[:, :, None] * ramp + rest.mean(axis=2, keepdims=True)
    if not settings.filters:
        return rest.std(axis=2)
    hertz, taper = np.fft.rfftfreq(len(ramp), 1 / rate), np.hanning(len(ramp) + 2)[1:-1]
    kept = (hertz >= (settings.highpass or 0)) & (hertz <= (settings.lowpass or rate))
    kept &= (np.abs(hertz[:, None] - np.array(settings.notch)) > NOTCH_HERTZ).all(axis=1)
    return np.linalg.norm(np.fft.rfft(rest * taper)[:, :, kept], axis=2) / np.sqrt(len(ramp) * (taper @ taper) / 2)


def _usual(sizes: np.ndarray, kind: str, has_units: bool) -> float:
    """Most channels may be unconnected, so this is of the group that is both large and of a brain's size."""
    logs = np.log(sizes)
    near = np.abs(logs[:, None] - logs) < np.log(ALIKE)
    members, off = near.sum(axis=1), logs - np.log(TYPICAL[kind])
    in_microvolts = np.abs(off - np.log(1e6)) + 3 * has_units
    is_group = members >= min(ENOUGH_FOR_A_GROUP, len(sizes) // 4 + 1, members.max())
    merit = np.where(is_group, np.log(members) - np.minimum(np.abs(off), in_microvolts), -np.inf)
    return float(np.median(sizes[near[merit.argmax()]]))


def _by_size(samples: np.ndarray, sizes: np.ndarray, usual: float) -> np.ndarray:
    ratios = sizes / usual
    odd = (ratios < SMALLEST) | (ratios > LARGEST)
    if odd.any():
        # A strong source, such as the eyes, fades from channel to channel. A loose electrode stands alone.
        ordered = np.sort(ratios)
        gaps = ordered[1:][ordered[1:] > ALIKE * ordered[:-1]]
        joined = np.searchsorted(gaps, ratios, "right") == np.searchsorted(gaps, 1, "right")
        ordinary = (ratios > 1 / ALIKE) & (ratios < ALIKE)
        odd &= ~(joined & (_correlations(samples)[:, ordinary] > FOLLOWING).any(axis=1))
    return np.where(odd, np.where(ratios < 1, FLAT, NOISY), "")


def odd_waveforms(
    samples: np.ndarray, sizes: np.ndarray, rate: float, kinds: Sequence[str], has_units: bool
) -> np.ndarray:
    """What is wrong with each row of (trials, rows, samples), or ''. `sizes` are their typical deviations."""
    faults = np.full(len(kinds), "", object)
    varies = np.ptp(samples, axis=(0, 2)) > 0
    if varies.any():
        faults[np.flatnonzero(varies)[_housekeeping(samples[:, varies], rate)]] = NO_SIGNAL
    faults[(faults == "") & (sizes == 0)] = FLAT
    for kind in set(kinds):
        if (rows := (np.array(kinds) == kind) & (faults == "")).any():
            faults[rows] = _by_size(samples[:, rows], sizes[rows], _usual(sizes[rows], kind, has_units))
    return faults


def odd_responses(samples: np.ndarray, images: np.ndarray) -> np.ndarray:
    """The same for spike counts, which are steps and pulses by nature.

    But no neuron counts the trials, or gives exactly one answer to each picture while the others vary.
    """
    totals = samples.sum(axis=2)
    counts_trials = (np.diff(totals, axis=0) > 0).all(axis=0) & (len(totals) >= FEWEST_TO_TELL)
    _, first, image_of = np.unique(images, return_index=True, return_inverse=True)
    repeats = totals[first[image_of] != np.arange(len(totals))]
    exact = (totals == totals[first[image_of]]).all(axis=0)
    telling = (repeats != np.median(totals, axis=0)).sum(axis=0) >= FEWEST_TO_TELL // 2
    housekeeping = counts_trials | (exact & telling)
    silent = np.ptp(samples, axis=(0, 2)) == 0
    return np.where(housekeeping & (~exact & ~housekeeping).any(), NO_SIGNAL, np.where(silent, FLAT, ""))
