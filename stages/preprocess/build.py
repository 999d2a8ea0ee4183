"""Writes one subject's epochs artifact."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stages.datasets.trials import SPLITS, CutTrials, Source, Trials
from stages.errors import CaiaError
from stages.parallel import progress
from stages.preprocess.averaging import average
from stages.preprocess.cutting import Cutter, cutter_for
from stages.preprocess.selection import pick_channels
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Job


def _cutters(files: list[Trials], settings: PreprocessSettings) -> list[Cutter]:
    test_concepts = np.concatenate([trials.concepts for trials in files if trials.split == "test"])
    cutters = [
        cutter_for(trials, (trials.split == "test") | ~np.isin(trials.concepts, test_concepts), settings)
        for trials in files
    ]
    for cutter in cutters:
        if not len(cutter.kept):
            raise CaiaError(f"{cutter.trials.path} has no usable trials. Check --images, --concepts and --day.")
        if cutter.times.shape != cutters[0].times.shape or not np.allclose(cutter.times, cutters[0].times):
            raise CaiaError(
                f"{cutter.trials.path} and {files[0].path} have different sample times. Take both from one release."
            )
    return cutters


def _what_whitener_saw(first: Trials, settings: PreprocessSettings, channels: int) -> str:
    if isinstance(first, CutTrials):
        return f"{'training and test' if first.whitener_saw_test else 'training'} trials, as released"
    return "none" if settings.whiten == "none" else f"training trials, {channels} channels"


def build_epochs(
    job: Job, source: Source, subject: str, settings: PreprocessSettings, simulated: bool
) -> dict[str, Any]:
    files = source.trials(subject)
    first = files[0]
    channels = pick_channels(settings.channels, source.default_channels, first)
    cutters = _cutters(files, settings)
    # One BLAS thread for each of our threads is faster here, and gives the same sums on any core count.
    with threadpool_limits(1, "blas"), progress(subject, sum(len(c.kept) for c in cutters), "trial") as bar:
        averages, whitener_channels, whiteners = average(cutters, channels, settings, bar.update)

    times = np.round(cutters[0].times, 9) + 0.0
    write_arrays(job.out, channel=channels, time=times)
    if whiteners:
        write_arrays(job.out, whitener=np.stack(whiteners), whitener_channel=whitener_channels)
    for split, total in averages.items():
        arrays = {
            "epochs": total.epochs,
            "image": total.images,
            "concept": total.concepts,
            "repetitions": total.repetitions,
        }
        write_arrays(job.out, **{f"{split}_{name}": array for name, array in arrays.items()})
    return {
        "dataset": settings.dataset,
        "subject": subject,
        "release": first.release,
        "simulated": simulated,
        "channels": channels,
        "sfreq": cutters[0].rate,
        "window": [float(times[0]), float(times[-1])],
        "samples": len(times),
        "whitener": _what_whitener_saw(first, settings, len(whitener_channels)),
        "whitener_saw_test": isinstance(first, CutTrials) and first.whitener_saw_test,
        "images": {split: len(averages[split].images) for split in SPLITS},
        "repetitions": {split: round(float(averages[split].repetitions.mean()), 2) for split in SPLITS},
    }
