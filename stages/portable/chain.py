"""From recorded samples to the trial that a model knows. Every step is linear, so two matrices do it all."""

from collections.abc import Callable
from dataclasses import replace

import mne
import numpy as np

from stages.datasets.channels import matched, plain
from stages.datasets.trials import Cut, Recording
from stages.dsp.epoching import epocher, recorded_samples
from stages.dsp.interpolation import interpolator
from stages.errors import CaiaError, a_few
from stages.portable.card import Needs, Signal
from stages.portable.history import with_the_same_history
from stages.preprocess.cleaning import epoch_filter, filter_reach, filtered
from stages.preprocess.mixing import mixing
from stages.preprocess.screening import unit_scales
from stages.preprocess.timing import delay_samples
from stages.preprocess.vetting import SIZE_RATIO

FINGERPRINT, SAME_TRIAL = 64, 0.999


class UnusableError(Exception):
    """One trial cannot be decoded. The message says why."""


def fingerprint(trial: np.ndarray) -> np.ndarray:
    """A unit vector of a few of its values."""
    values = trial.ravel()[:: max(1, trial.size // FINGERPRINT)]
    return values / max(np.linalg.norm(values), np.finfo(np.float32).tiny)


def _with_the_models_channels(recording: Recording, signal: Signal) -> Recording:
    """The model decides which rows are channels. Others would change an average reference or an interpolation."""
    rows = {name: recording.info.ch_names.index(name) for name in recording.left_out} | dict(recording.channels)
    known, settings = set(matched(signal.sensors, rows).values()), signal.settings
    bad = matched(settings.bad_channels, signal.sensors).values()
    interpolates = not set(bad).isdisjoint([*matched(settings.reference, signal.sensors).values(), *signal.inputs])
    averages = list(map(plain, settings.reference)) == ["average"]
    needed = (
        signal.sensors if interpolates or averages or (signal.history and signal.history.projectors) else signal.inputs
    )
    found = matched(needed, rows)
    if missing := [name for name in needed if name not in found]:
        raise CaiaError(
            f"{recording.path} lacks {len(missing)} of the {len(needed)} channels that the model needs "
            f"({a_few(missing, 12)}). Rename its channels, or train on those that it has, with "
            "'caia preprocess --channels NAMES --whiten selected', and no average reference or bad channel among them."
        )
    return replace(recording, channels={name: row for name, row in rows.items() if name in known})


def _require_like_training(recording: Recording, signal: Signal) -> None:
    is_cut = isinstance(recording, Cut)
    if recording.has_time != (signal.window[0] < signal.window[1]):
        its, theirs = ("a", "none") if recording.has_time else ("no", "one")
        raise CaiaError(
            f"{recording.path} has {its} time axis, and the model's training trials had {theirs}. "
            "Save it as those were saved."
        )
    if signal.published and not (is_cut and recording.rate == signal.recorded_rate):
        raise CaiaError(
            f"The model was trained on published epochs at {signal.recorded_rate:g} Hz, whose preparation cannot be "
            f"repeated on {recording.path}. Give it epochs of that release, or train on the raw recordings."
        )
    if isinstance(recording, Cut) and recording.published and not signal.published:
        raise CaiaError(f"{recording.path} is already scaled, but the model takes raw signals. Give it the raw file.")
    if recording.rate < (lowest := min(signal.rate, signal.recorded_rate)):
        raise CaiaError(
            f"{recording.path} is sampled at {recording.rate:g} Hz, so it lacks frequencies that the model uses. "
            f"Record at {lowest:g} Hz or more, or train after 'caia preprocess --sfreq {recording.rate:.0f}'."
        )


class Chain:
    """It reads `rows` from `first` to `stop`, counted from a marker. Only filters need those outside `core`."""

    def __init__(
        self, recording: Recording, signal: Signal, whitener: np.ndarray, taught: np.ndarray | None = None
    ) -> None:
        """`taught` has the `fingerprint` of each trial that the whitener learned from."""
        _require_like_training(recording, signal)
        recording = with_the_same_history(_with_the_models_channels(recording, signal), signal)
        self._signal, self._taught = signal, taught
        settings, self.rate = signal.settings, recording.rate
        with mne.use_log_level("error"):
            self.rows, mixed = mixing(recording, [], signal.inputs, settings)
            self._in_time, span = self._time_matrix(replace(recording, rate=signal.recorded_rate))
        if self.rate != signal.recorded_rate:
            self._change_rate(*span)
        self._mixing = np.eye(len(self.rows)) if mixed is None else mixed
        self._in_space = whitener @ self._mixing
        self._limits = settings.reject / unit_scales(recording, signal.inputs) if settings.reject else None

    def _time_matrix(self, recording: Recording) -> tuple[np.ndarray, tuple[int, int]]:
        """Its columns give the window, and after them the filtered samples that --reject judges. Also, the span."""
        signal, settings, rate = self._signal, self._signal.settings, recording.rate
        whole = epocher(rate, signal.rate, *signal.span, settings.baseline and not signal.published)
        slack = 0.5 / signal.rate
        matrix = whole.matrix[:, (whole.times > signal.window[0] - slack) & (whole.times < signal.window[1] + slack)]
        self._samples = matrix.shape[1]
        judged = recorded_samples(rate, signal.rate, signal.span[0], signal.window[1])[1] if settings.reject else 0
        matrix = np.hstack([matrix, np.eye(len(matrix), judged)])
        used = np.flatnonzero(matrix.any(axis=1))  # without resampling, that ends with the window
        onset = whole.first + delay_samples(recording, settings)
        matrix, first = matrix[used[0] : used[-1] + 1], onset + int(used[0])
        self.core = first, first + len(matrix)
        if (reach := filter_reach(recording, settings)) and signal.stored_epoch:
            start, end = (round(seconds * rate) for seconds in signal.stored_epoch)
            matrix = epoch_filter(end + 1 - start, rate, settings)[:, first - start :][:, : len(matrix)] @ matrix
            first, self.core = start, (start, end + 1)
        elif reach:  # the filters are symmetric, so they may act on the matrix instead of the signal
            matrix = filtered(np.pad(matrix.T, ((0, 0), (reach, reach))), rate, settings, "edge").T
            first -= reach
        self.first, self.stop = first, first + len(matrix)
        return np.ascontiguousarray(matrix), (onset, onset + len(whole.matrix))

    def _change_rate(self, start: int, stop: int) -> None:
        """By way of the training rate. Resampling straight from this one would round the times in another way."""
        step = self.rate / self._signal.recorded_rate
        limits = round(min(start, self.first) * step), round((max(stop, self.stop) - 1) * step)
        self.first, weights = interpolator(np.arange(self.first, self.stop) * step, step, *limits)
        self._in_time, self.stop = weights @ self._in_time, self.first + weights.shape[0]
        self.core = max(self.first, round(self.core[0] * step)), min(self.stop, round((self.core[1] - 1) * step) + 1)

    @property
    def needs(self) -> Needs:
        end = round((self._signal.window[1] + self._signal.settings.trigger_delay) * self.rate)
        return Needs(
            rate=self.rate,
            samples_before_marker=max(0, -self.first),
            samples_after_marker=self.stop - 1,
            samples_past_window=max(0, self.stop - 1 - end),
        )

    def around(self, place: int, read: Callable[[int, int], np.ndarray], start: int, stop: int) -> np.ndarray:
        """The trial at a marker, in a recording that is unbroken from `start` to `stop`."""
        if place + self.core[0] < start or place + self.core[1] > stop:
            raise UnusableError("too near a gap or an end of the recording")
        before, after = max(0, start - place - self.first), max(0, place + self.stop - stop)
        samples = read(place + self.first + before, place + self.stop - after)
        if before or after:  # as MNE pads a recording to filter it
            samples = np.pad(samples, ((0, 0), (before, after)), "reflect", reflect_type="odd")
        return self.trial(samples)

    def trial(self, samples: np.ndarray) -> np.ndarray:
        """(rows, stop - first) to (channels, times)."""
        with np.errstate(all="ignore"):
            trial = self._in_space @ samples @ self._in_time[:, : self._samples]
            size = np.sqrt(np.square(trial).mean())
        if not np.isfinite(size):
            raise UnusableError("NaN or infinite values")
        if self._limits is not None:
            swings = np.ptp(self._mixing @ samples @ self._in_time[:, self._samples :], axis=1)
            if (swings > self._limits).any():
                raise UnusableError("over the model's limit of --reject")
        if (typical := self._signal.typical_size) and not typical / SIZE_RATIO < size < typical * SIZE_RATIO:
            comparison = "larger" if size > typical else "smaller"
            raise UnusableError(f"over {SIZE_RATIO} times {comparison} than in training, so check the unit")
        if self._taught is not None and (self._taught @ fingerprint(trial)).max() > SAME_TRIAL:
            raise UnusableError("the whitener was recalibrated on it, so recalibrate on another run")
        return trial.astype(np.float32)
