"""Which trials are kept. Each one that is not is counted under its reason."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stages.datasets.trials import SPLITS, Continuous, Cut, Recording, Trials, within_quota
from stages.dsp.epoching import recorded_samples
from stages.errors import CaiaError
from stages.parallel import threaded
from stages.preprocess.cleaning import Clean
from stages.preprocess.selection import rows_of
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span, choose_span, delay_samples, overlaps_test

USUAL_UNITS = {"eeg": 1e6, "mag": 1e15, "grad": 1e13}  # microvolts, fT and fT/cm
ADVICE = {
    "overlaps a test trial": "Show test pictures in runs of their own, hold out fewer concepts, or lower --tmax.",
    "over the limit of --reject": "Raise --reject, which is in microvolts, or mark --bad-channels.",
    "outside the recording": "Check the onsets, and that the recording is whole.",
}


def _in_good_stretches(trials: Trials, recording: Continuous, span: Span, settings: PreprocessSettings) -> Trials:
    offset, length = recorded_samples(recording.rate, span.rate, span.start, span.stop)
    first = trials.places + delay_samples(recording, settings) + offset
    outside = (first < 0) | (first + length > recording.samples)
    trials, first = trials.without(outside, "outside the recording"), first[~outside]
    starts, stops = np.sort(np.array(recording.gaps, int).reshape(-1, 2), axis=0).T
    touched = np.searchsorted(starts, first + length) > np.searchsorted(stops, first, side="right")
    return trials.without(touched, "in a stretch marked bad")


def _screen(files: Sequence[Trials], span: Span, settings: PreprocessSettings) -> list[Trials]:
    test_concepts = np.concatenate([trials.concepts for trials in files if trials.split == "test"])
    kept = []
    for trials in files:
        recording = trials.recording
        if trials.split == "train":
            trials = trials.without(np.isin(trials.concepts, test_concepts), "of a test concept")
        trials = trials.without(overlaps_test(trials, files, span.within(recording, settings)), "overlaps a test trial")
        if isinstance(recording, Continuous):
            trials = _in_good_stretches(trials, recording, span, settings)
        elif isinstance(recording, Cut) and recording.unrecorded:
            trials = trials.without(recording.unrecorded(trials.places), "nothing but NaN")
        if trials.quota:
            trials = trials.without(~within_quota(trials.images, trials.quota), "an extra showing")
        kept.append(trials)
    return kept


def screened(shown: Sequence[Trials], settings: PreprocessSettings) -> tuple[PreprocessSettings, Span, list[Trials]]:
    """All that is decided before any signal is read: the window's end, the span to read, and the trials to keep."""
    if settings.or_shorter:
        cut = (trials.recording for trials in shown if isinstance(trials.recording, Cut))
        ends = (float(recording.times[-1]) - settings.trigger_delay for recording in cut)
        settings = settings.model_copy(update={"tmax": min([settings.tmax, *ends])})
    span = choose_span(shown, settings)
    return settings, span, _screen(shown, span, settings)


def unit_scales(recording: Recording, names: Sequence[str]) -> np.ndarray:
    """What turns each channel into the unit that people use for its kind."""
    if not recording.has_units:
        return np.ones(len(names))
    rows = rows_of(names, recording.channels, recording)
    kinds = np.array(recording.info.get_channel_types())[rows] if recording.info else ["eeg"] * len(rows)
    return np.array([USUAL_UNITS[kind] for kind in kinds])


def reject(trials: Trials, clean: Clean, names: Sequence[str], span: Span, settings: PreprocessSettings) -> Trials:
    """MNE's peak-to-peak rule, from the start of the baseline to the end of the window. NaN anywhere counts too."""
    if not settings.reject or not len(trials.places):
        return trials
    recording, span = trials.recording, span.within(trials.recording, settings)
    first, length = recorded_samples(recording.rate, span.rate, span.start, span.stop)
    judged = recorded_samples(recording.rate, span.rate, span.start, settings.tmax)[1]
    limits = settings.reject / unit_scales(recording, names)

    def too_large(block: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            epochs = clean.read(trials.places[block], first, length, False)
            return ~((np.ptp(epochs[:, :, :judged], axis=2) <= limits) & np.isfinite(epochs).all(axis=2)).all(axis=1)

    dropped = np.concatenate(list(threaded(too_large, clean.blocks(trials.places, length))))
    return trials.without(dropped, "over the limit of --reject")


def left_out(files: Sequence[Trials], split: str) -> dict[str, int]:
    return dict(sum((Counter(trials.left_out) for trials in files if trials.split == split), Counter()))


def require_trials(files: Sequence[Trials]) -> None:
    for split in SPLITS:
        if not any(len(trials.places) for trials in files if trials.split == split):
            reasons = left_out(files, split)
            listed = "; ".join(f"{reason}: {count}" for reason, count in reasons.items()) or "it has none"
            advice = [ADVICE[reason] for reason in reasons if reason in ADVICE] or [
                "Check --images, --concepts and --day."
            ]
            path = next(trials.recording.path for trials in files if trials.split == split)
            raise CaiaError(f"{path} has no usable {split} trials ({listed}). {' '.join(advice)}")
