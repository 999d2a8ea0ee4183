"""What epochs keep of their recordings, so that a model can be exported once those are gone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.trials import Cut, Recording
from stages.preprocess.averaging import Average
from stages.preprocess.mixing import bad_channels
from stages.preprocess.reading import Reading
from stages.preprocess.selection import shared_channels
from stages.workspace.arrays import read_array, write_arrays
from stages.workspace.artifact import Artifact
from stages.workspace.files import read_json, write_json

RECORDED, NOISE, EVERY_DAY = "recorded.json", "train_noise", "all"
NOISE_TRIALS = 256


def history(recording: Recording) -> dict[str, Any]:
    """Return what the file says was done to it before caia read it."""
    if (info := recording.info) is None:
        return {}
    projectors = [
        {"name": each["desc"], "channels": each["data"]["col_names"], "vectors": each["data"]["data"].tolist()}
        for each in info["projs"]
    ]
    return {
        "highpass": float(info["highpass"] or 0),
        "lowpass": float(info["lowpass"]) if info["lowpass"] < recording.rate / 2 else None,
        "rereferenced": bool(info["custom_ref_applied"]),
        "baseline": isinstance(recording, Cut) and bool(recording.baseline),
        "compensation": None if info.compensation_grade is None else int(info.compensation_grade),
        "projectors": projectors,
    }


def described(reading: Reading, recordings: Sequence[Recording]) -> dict[str, Any]:
    """Return what an exported model must know of the recordings that it was trained on."""
    first, settings = recordings[0], reading.settings
    span, sensor = reading.span.within(first, settings), min(first.channels.values())
    is_meg = settings.dataset == "things-meg" or (
        first.info and first.info.get_channel_types()[sensor] in ("mag", "grad")
    )
    return {
        "kind": "meg" if is_meg else "eeg",
        "sensors": shared_channels(recordings),
        "recorded_rate": float(min(each.rate for each in recordings)),
        "rate": span.rate,
        "span": (span.start, span.stop),
        "stored_epoch": first.times[[0, -1]].tolist() if isinstance(first, Cut) else None,
        "published": isinstance(first, Cut) and first.published,
        "bad_channels": bad_channels(recordings, settings),
        "history": history(first),
    }


def keep_recorded(out: Path, reading: Reading, training: Average) -> None:
    """Store that description, for each day and for all, and a sample of the noise in single training trials."""
    recordings = reading.recordings
    days = {str(day): [each for each in recordings if each.day == day] for day in sorted({r.day for r in recordings})}
    write_json(
        out / RECORDED, {name: described(reading, own) for name, own in (days | {EVERY_DAY: recordings}).items()}
    )
    even, odd = (half[:NOISE_TRIALS] for half in training.halves)
    counts = training.repetitions[training.repetitions > 1][: len(even), None, None]
    if len(even):  # the response cancels between a picture's even and odd showings
        noise = (even - odd) / np.sqrt(1 / np.ceil(counts / 2) + 1 / np.floor(counts / 2))
        write_arrays(out, **{NOISE: noise.astype(np.float32)})


def describes_recordings(epochs: Artifact) -> bool:
    """Epochs of the first release do not."""
    return RECORDED in epochs.manifest.files


def read_described(epochs: Artifact, day: int | None) -> dict[str, Any]:
    return dict(read_json(epochs.path / RECORDED)[str(day or EVERY_DAY)])


def like_single_trials(epochs: Artifact, rows: np.ndarray) -> list[np.ndarray]:
    """Return, for each of these training rows, trials that have its mean and scatter around it as real ones did."""
    means, counts = (read_array(epochs.path, f"train_{name}")[rows] for name in ("epochs", "repetitions"))
    if counts.max(initial=1) == 1:
        return list(means[:, None])
    noise, random = read_array(epochs.path, NOISE), np.random.default_rng(0)
    trials = []
    for mean, count in zip(means, counts, strict=True):
        signs = random.choice(np.array([-1, 1], np.float32), (count, 1, 1))
        drawn = signs * noise[random.choice(len(noise), count, replace=count > len(noise))]
        trials.append(mean + drawn - drawn.mean(0))
    return trials
