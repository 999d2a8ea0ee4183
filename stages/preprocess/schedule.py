"""When each trial behind an epochs artifact was shown."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.datasets.trials import Cut
from stages.preprocess.averaging import Averaged
from stages.preprocess.timing import onsets
from stages.workspace.arrays import GROUP, read_array, write_arrays
from stages.workspace.artifact import Artifact


@dataclass(frozen=True)
class Schedule:
    """The averaged trials of both splits, in the order of showing."""

    images: np.ndarray
    recordings: np.ndarray  # numbered by day, and then by path
    is_timed: bool  # or else some are in stored order


def write_schedule(out: Path, averaged: Averaged) -> None:
    """Ready-cut epochs without onsets are taken in stored order. A release is stored sorted, and so has none."""
    kept = {cutter.trials: rows >= 0 for total in averaged.splits.values() for cutter, rows in total.rows.items()}
    if any(isinstance(trials.recording, Cut) and trials.recording.published for trials in kept):
        return
    files, columns = sorted({(trials.recording.day, trials.recording.path) for trials in kept}), []
    for trials, taken in kept.items():
        seconds, number = onsets(trials), files.index((trials.recording.day, trials.recording.path))
        seconds = np.full(len(taken), np.nan) if seconds is None else seconds
        columns.append([each[taken] for each in (trials.images, trials.places, seconds, np.full(len(taken), number))])
    images, places, seconds, numbers = map(np.concatenate, zip(*columns, strict=True))
    order = np.lexsort((places, seconds, numbers))
    write_arrays(out, shown_image=images[order], shown_recording=numbers[order], shown_onset=seconds[order])


def read_schedule(epochs: Artifact) -> Schedule | None:
    """None for a release, and for epochs that an earlier version of caia stored."""
    if not (epochs.path / GROUP / "shown_image").is_dir():
        return None
    images, recordings, seconds = (read_array(epochs.path, f"shown_{name}") for name in ("image", "recording", "onset"))
    return Schedule(images, recordings, bool(np.isfinite(seconds).all()))
