"""Which stretch of time around each picture is read, and at what rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stages.datasets.trials import Continuous, Cut, Recording, Trials
from stages.dsp.epoching import BASELINE_SECONDS
from stages.errors import CaiaError
from stages.preprocess.selection import pick_samples
from stages.preprocess.settings import PreprocessSettings

DEFAULT_RATE = 250
EPOCH = (-0.2, 1.0)  # seconds; what NICE, ATM and UBP cut. They estimate the noise from 0 to its end
WIDEST = (-1.0, 3.0)
SHORTEST_STOP = 0.1  # the whitener needs some samples
RESAMPLING_MARGIN = 0.02
INTERLEAVED = 0.6  # of the time between trials; two runs at one pace come within half of it


@dataclass(frozen=True)
class Span:
    start: float
    stop: float
    rate: float  # after resampling

    def within(self, recording: Recording, settings: PreprocessSettings) -> "Span":
        """As much of it as ready-cut epochs hold."""
        if not isinstance(recording, Cut) or not recording.has_time:
            return self
        times = recording.times - delay_samples(recording, settings) / recording.rate
        # At 512 Hz, -0.2 s is rounded to a sample at -0.1992 s.
        earliest = math.ceil((times[0] - 0.499 / recording.rate) * self.rate) / self.rate
        tmin = max(settings.tmin, times[0]) if settings.tmin >= earliest else settings.tmin
        pick_samples(times, tmin, settings.tmax, recording)
        return replace(self, start=max(self.start, earliest), stop=min(self.stop, float(times[-1])))


def delay_samples(recording: Recording, settings: PreprocessSettings) -> int:
    return round(settings.trigger_delay * recording.rate)


def onsets(trials: Trials) -> np.ndarray | None:
    """In seconds, if the recording says."""
    recording = trials.recording
    return None if isinstance(recording, Cut) and recording.published else recording.seconds_at(trials.places)


def _same_clock(one: Recording, other: Recording) -> bool:
    """Epochs of one recording may be saved in several files. Their onsets then fall in each other's gaps."""
    if one.path == other.path:
        return True
    if not (isinstance(one, Cut) and isinstance(other, Cut)) or one.onsets is None or other.onsets is None:
        return False
    if one.day != other.day or one.info["meas_date"] != other.info["meas_date"]:
        return False
    parts = [one.onsets, other.onsets, np.concatenate([one.onsets, other.onsets])]
    *own, joint = (np.nanmin(np.diff(np.sort(part)), initial=np.inf) for part in parts)
    return bool(joint > INTERLEAVED * min(own))


def overlaps_test(trials: Trials, files: Sequence[Trials], span: Span, margin: int = 0) -> np.ndarray:
    """Which training trials share a sample with a test trial of the same recording, or come within `margin` samples."""
    mine, overlaps = onsets(trials), np.zeros(len(trials.places), bool)
    if mine is None or trials.split == "test" or not len(mine) or not trials.recording.has_time:
        return overlaps
    reach = span.stop - span.start + (margin + 1.5) / trials.recording.rate  # each end is rounded to a sample
    for other in files:
        if other.split == "test" and _same_clock(trials.recording, other.recording):
            tested = np.sort(np.asarray(onsets(other)))
            overlaps |= np.searchsorted(tested, mine - reach) < np.searchsorted(tested, mine + reach)
    return overlaps


def _require_no_time(recordings: Sequence[Recording], settings: PreprocessSettings) -> None:
    path = next(recording.path for recording in recordings if not recording.has_time)
    if timed := [recording.path for recording in recordings if recording.has_time]:
        raise CaiaError(f"{timed[0]} has a time axis, and {path} has none. Save both in one way.")
    for name in ("sfreq", "highpass", "lowpass", "notch", "trigger_delay"):
        if getattr(settings, name):
            raise CaiaError(f"{path} has no time axis, which --{name.replace('_', '-')} needs. Leave it out.")


def choose_span(files: Sequence[Trials], settings: PreprocessSettings) -> Span:
    """A whole second, unless that would bring test samples into training trials. Then it ends with the window."""
    first = files[0].recording
    if not all(trials.recording.has_time for trials in files):
        _require_no_time([trials.recording for trials in files], settings)
        return Span(0, 0, first.rate)
    if isinstance(first, Continuous) and (settings.tmin < WIDEST[0] or settings.tmax > WIDEST[1]):
        raise CaiaError(
            f"The window {settings.tmin:g} to {settings.tmax:g} s is outside the data: a trial of {first.path} "
            f"covers at most {WIDEST[0]:g} to {WIDEST[1]:g} s. Give --tmin and --tmax within that, in seconds."
        )
    rate = float(settings.sfreq or min(DEFAULT_RATE, *(trials.recording.rate for trials in files)))
    # Whole baselines keep the onset on the sampling grid.
    start = min(EPOCH[0], math.floor(round(settings.tmin / BASELINE_SECONDS, 6)) * BASELINE_SECONDS)
    span = Span(start, max(EPOCH[1], settings.tmax), rate)
    if any(overlaps_test(trials, files, span.within(trials.recording, settings)).any() for trials in files):
        return replace(span, stop=min(span.stop, max(SHORTEST_STOP, settings.tmax) + RESAMPLING_MARGIN))
    return span
