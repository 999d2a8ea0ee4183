"""Writes a removal artifact: the test score without each time window, channel and band."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import fft

from stages.evaluate.blocks import blocks_in
from stages.evaluate.scorer import Scorer
from stages.model.ranks import Ranks
from stages.model.wavelets import BANDS
from stages.parallel import progress
from stages.preprocess.artifact import channel_rows, read_epochs
from stages.workspace.arrays import open_array, read_array, write_arrays
from stages.workspace.artifact import Artifact, Job

WINDOWS = 10
BAND_EDGES = (0, 4, 8, 13, 30, np.inf)  # Hz
RESPONSES_IN_MEAN = 1024
QUERIES_AT_ONCE = 256

Part = dict[str, Any]  # its 'kind' and 'name', and for a window or band its 'start' and 'stop'


def _usual_response(epochs: Artifact, channels: Sequence[str]) -> np.ndarray:
    """The mean over training pictures. Zeros would be a signal unlike any that the model has seen."""
    responses = np.asarray(open_array(epochs.path, "train_epochs")[:RESPONSES_IN_MEAN])
    return responses.mean(0)[channel_rows(channels, epochs.info["channels"])]


def parts_of(channels: Sequence[str], times: np.ndarray, rate: float) -> Iterator[tuple[Part, np.ndarray]]:
    """Each part, with a mask over (channels, samples), or for a band over the cosine transform's terms."""
    samples, has_time = np.arange(len(times)), len(times) > 1
    for window in np.array_split(samples, min(WINDOWS, len(times))) if has_time else []:
        start, stop = round(1000 * times[window[0]], 3), round(1000 * (times[window[-1]] + 1 / rate), 3)
        yield (
            {"kind": "time", "name": f"{start:g} to {stop:g} ms", "start": start, "stop": stop},
            np.isin(samples, window),
        )
    for row, channel in enumerate(channels):
        yield {"kind": "channel", "name": channel}, np.arange(len(channels))[:, None] == row
    frequencies = samples * rate / (2 * len(times))
    for band, (low, high) in zip(BANDS, pairwise(BAND_EDGES), strict=True):
        if has_time and (inside := (low <= frequencies) & (frequencies < high)).any():
            yield {"kind": "band", "name": band, "start": low, "stop": min(high, rate / 2)}, inside


def without(signals: np.ndarray, usual: np.ndarray, part: Part, mask: np.ndarray) -> np.ndarray:
    if part["kind"] != "band":
        return np.where(mask, usual, signals)
    # Cosines, unlike Fourier terms, do not join the window's two ends.
    return usual + fft.idct(fft.dct(signals - usual) * ~mask)


def build_removal(job: Job, model_inputs: Mapping[str, Artifact]) -> dict[str, Any]:
    model, epochs = job.inputs["model"], model_inputs["test"]
    channels, scorer = model.info["channels"], Scorer(model, model_inputs)
    test, usual = read_epochs(epochs, "test", channels), _usual_response(epochs, channels)
    parts = list(parts_of(channels, read_array(epochs.path, "time"), epochs.info["sfreq"]))
    blocks = blocks_in(epochs, scorer.pictures)

    def ranked(signals: np.ndarray) -> Ranks:
        return Ranks.of(scorer.scores(signals, test.images, QUERIES_AT_ONCE), blocks=blocks)

    ranks = [ranked(test.signals)]
    with progress("removing", len(parts), "part") as bar:
        for part, mask in parts:
            ranks.append(ranked(without(test.signals, usual, part, mask)))
            bar.update()
    write_arrays(job.out, better=[each.better for each in ranks], tied=[each.tied for each in ranks], image=test.images)
    return {"parts": [{"kind": "none", "name": "nothing"}, *(part for part, _ in parts)]}
