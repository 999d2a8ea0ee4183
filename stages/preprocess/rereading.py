"""Reads the test trials behind an epochs artifact again, for what their averages no longer hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stages.datasets.settings import ALIGNED
from stages.datasets.trials import Cut, Source
from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.preprocess.artifact import read_labels, read_whiteners
from stages.preprocess.cleaning import cleaner
from stages.preprocess.cutting import Cutter, cutter_for
from stages.preprocess.reading import Reading, scratch_in
from stages.preprocess.selection import turns
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import EPOCH
from stages.workspace.arrays import read_array, write_arrays
from stages.workspace.artifact import Artifact, Job

ROUNDING = 1e-3  # of the averages' size
FEWEST_BEFORE = 4  # samples


def _read_again(source: Source, epochs: Artifact, settings: PreprocessSettings) -> Reading:
    reading = Reading(source, epochs.info["subject"], settings, epochs)
    inputs = read_array(epochs.path, "whitener_channel").tolist() if read_whiteners(epochs) else epochs.info["channels"]
    if reading.inputs != inputs:
        raise _differs(epochs)
    return reading


def _whitened(cutters: Sequence[Cutter], epochs: Artifact) -> Iterator[np.ndarray]:
    """Blocks of trials in stored order, through the very matrices that whitened the averages."""
    whiteners = read_whiteners(epochs)
    for cutter in cutters:
        for block in threaded(cutter.cut, cutter.blocks):
            window = block[:, :, cutter.window]
            yield whiteners[cutter.trials.recording.day] @ window if whiteners else window


def _single_trials(cutters: Sequence[Cutter], epochs: Artifact) -> tuple[np.ndarray, np.ndarray]:
    """The trials that were averaged, picture by picture, and the row of each one's picture."""
    counts = read_array(epochs.path, "test_repetitions")
    shown = np.concatenate([cutter.trials.images for cutter in cutters])
    images, rows = np.unique(shown, return_inverse=True)
    if not np.array_equal(images, read_labels(epochs, "test")[0]):
        raise _differs(epochs)
    turn = turns(rows)
    places = np.where(turn < counts[rows], (counts.cumsum() - counts)[rows] + turn, -1)
    trials, done = np.zeros((counts.sum(), len(epochs.info["channels"]), len(cutters[0].times)), np.float32), 0
    with progress(epochs.info["subject"], len(shown), "trial") as bar:
        for block in _whitened(cutters, epochs):
            mine, done = places[done : done + len(block)], done + len(block)
            trials[mine[mine >= 0]] = block[mine >= 0]
            bar.update(len(block))
    return trials, np.arange(len(images)).repeat(counts)


def _differs(epochs: Artifact) -> CaiaError:
    is_earlier = epochs.manifest.stage_version == 1 and epochs.info["dataset"] in ALIGNED
    advice = "Make them anew: 'caia run'." if is_earlier else "Delete that folder, and preprocess and train again."
    return CaiaError(
        f"The test trials of {epochs.info['subject']} no longer average to the epochs in {epochs.path}. {advice}"
    )


def _write(job: Job, signals: np.ndarray, rows: np.ndarray, times: np.ndarray) -> dict[str, Any]:
    epochs = job.inputs["epochs"]
    images, concepts = read_labels(epochs, "test")
    write_arrays(job.out, test_epochs=signals, test_image=images[rows], test_concept=concepts[rows], time=times)
    return {"channels": epochs.info["channels"], "window": [round(float(times[at]), 9) for at in (0, -1)]}


def build_trials(job: Job, source: Source, settings: PreprocessSettings) -> dict[str, Any]:
    epochs = job.inputs["epochs"]
    with scratch_in(job.out) as scratch:
        _, cutters = _read_again(source, epochs, settings).cutters(scratch, ["test"])
        trials, rows = _single_trials(cutters, epochs)
    stored = read_array(epochs.path, "test_epochs")
    means = np.stack([trials[rows == row].mean(0) for row in range(len(stored))])
    if means.shape != stored.shape or np.abs(means - stored).max() > ROUNDING * np.abs(stored).max():
        raise _differs(epochs)
    return _write(job, trials, rows, cutters[0].times)


def build_prestimulus(job: Job, source: Source, settings: PreprocessSettings) -> dict[str, Any]:
    """Each picture's mean over its even and over its odd showings, in the 0.2 s before onset.

    Filters are left out and the span ends at onset, because both would spread the response back in time.
    """
    epochs = job.inputs["epochs"]
    reading = _read_again(source, epochs, settings)
    rate, cut = reading.span.rate, [each for each in reading.recordings if isinstance(each, Cut)]
    start = max([EPOCH[0], *(reading.span.within(each, reading.settings).start for each in cut)])
    if round(-start * rate) < FEWEST_BEFORE:
        raise CaiaError(f"The files of {epochs.info['subject']} hold no samples from before the picture.")
    before = settings.model_copy(
        update={"tmin": start, "tmax": -1 / rate, "highpass": None, "lowpass": None, "notch": ()}
    )
    span = replace(reading.span, start=start, stop=0)
    with scratch_in(job.out) as scratch:
        clean = cleaner(reading.screened, reading.inputs, span, before, scratch)
        kept = [cutter.trials for cutter in reading.cutters(scratch, ["test"])[1]]
        cutters = [cutter_for(trials, clean(trials), span, before, False) for trials in kept]
        trials, rows = _single_trials(cutters, epochs)
    halves, half_of = np.unique(2 * rows + turns(rows) % 2, return_inverse=True)
    means = np.stack([trials[half_of == half].mean(0) for half in range(len(halves))])
    return _write(job, means, halves // 2, cutters[0].times)
