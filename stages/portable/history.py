"""What had been done to a recording before caia read it. A new one must match the training files in that."""

import logging
from dataclasses import replace

import mne
import numpy as np

from stages.datasets.channels import matched
from stages.datasets.trials import Recording
from stages.errors import CaiaError
from stages.portable.card import History, Projector, Signal
from stages.preprocess.mixing import info_of
from stages.preprocess.recorded import history

log = logging.getLogger("caia")

AVERAGE = "Average EEG reference"
SLOW = 0.1  # Hz; amplifiers differ below this, and the baseline removes it
USED_BAND = 0.4  # of the model's rate


def history_of(recording: Recording) -> History:
    return History.model_validate(history(recording))


def _band(history: History, signal: Signal) -> tuple[float, float]:
    """As far as it matters to the model."""
    settings = signal.settings
    highest = min(history.lowpass or np.inf, settings.lowpass or np.inf, USED_BAND * signal.rate)
    return round(max(history.highpass, settings.highpass or 0, SLOW), 2), round(highest, 2)


def _differences(recording: Recording, now: History, then: History, signal: Signal) -> list[str]:
    settings, applied = signal.settings, {each["desc"] for each in info_of(recording)["projs"] if each["active"]}
    known, found = {each.name for each in then.projectors}, []
    if _band(now, signal) != _band(then, signal):
        bands = "passes {:g} to {:g} Hz, not {:g} to {:g}".format(*_band(now, signal), *_band(then, signal))
        if now.highpass or now.lowpass:
            found.append(f"it {bands}")
        else:  # a stream seldom states its amplifier's filters
            log.warning("warning: unless it was filtered without saying so, %s %s", recording.path, bands)
    # A reference that the model applies replaces any earlier one.
    is_rereferenced = now.rereferenced or AVERAGE in applied
    if not settings.reference and AVERAGE not in known and is_rereferenced != then.rereferenced:
        found.append("it has another reference")
    if foreign := sorted(applied - known - {AVERAGE}):
        found.append(f"the projector '{foreign[0]}' was applied to it")
    if not (settings.baseline and signal.span[0] < 0) and now.baseline != then.baseline:
        found.append(f"its baseline was{'' if now.baseline else ' not'} subtracted")
    if None not in (now.compensation, then.compensation) and now.compensation != then.compensation:
        found.append(f"its compensation grade is {now.compensation}, not {then.compensation}")
    return found


def _as_mne(projector: Projector, recording: Recording) -> mne.Projection:
    spelling = matched(projector.channels, recording.channels)
    names, vectors = [spelling.get(name, name) for name in projector.channels], np.array(projector.vectors)
    data = {"nrow": len(vectors), "ncol": len(names), "row_names": None, "col_names": names, "data": vectors}
    return mne.Projection(data=data, desc=projector.name)


def with_the_same_history(recording: Recording, signal: Signal) -> Recording:
    """It gets the training files' projectors, unless it has its own of the same names, as each day of MEG does."""
    if (then := signal.history) is None or signal.published:
        return recording
    now = history_of(recording)
    if differences := _differences(recording, now, then, signal):
        raise CaiaError(
            f"{recording.path} was not prepared like the training recordings: {'; '.join(differences)}. "
            "Give it as those were given, or train on recordings like it."
        )
    if not (now.projectors or then.projectors):
        return recording
    own = {each.name: each for each in now.projectors}
    blank = mne.io.RawArray(np.zeros((len(info_of(recording).ch_names), 1)), info_of(recording).copy(), verbose="error")
    blank.info["projs"].clear()  # also those that were applied: doing so again changes nothing
    blank.add_proj([_as_mne(own.get(each.name, each), recording) for each in then.projectors], verbose="error")
    return replace(recording, info=blank.info)
