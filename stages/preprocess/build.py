"""Writes one subject's epochs artifact."""

from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.trials import SPLITS, Cut, Source, Split
from stages.parallel import progress
from stages.preprocess import quality
from stages.preprocess.averaging import Averaged, average
from stages.preprocess.mixing import bad_channels, beyond_repair
from stages.preprocess.reading import Reading, scratch_in
from stages.preprocess.recorded import keep_recorded
from stages.preprocess.schedule import write_schedule
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Job
from stages.workspace.files import write_json

QUALITY = "quality.json"


def _write(out: Path, averaged: Averaged, channels: list[str], inputs: list[str], times: np.ndarray) -> None:
    write_arrays(out, channel=channels, time=times)
    if averaged.whiteners:
        days, matrices = zip(*averaged.whiteners.items(), strict=True)
        write_arrays(out, whitener=np.stack(matrices), whitener_channel=inputs, whitener_day=days)
    for split, total in averaged.splits.items():
        arrays = {
            "epochs": total.epochs,
            "image": total.images,
            "concept": total.concepts,
            "repetitions": total.repetitions,
        }
        write_arrays(out, **{f"{split}_{name}": array for name, array in arrays.items()})


def build_epochs(
    job: Job, source: Source, subject: str, settings: PreprocessSettings, simulated: bool
) -> dict[str, Any]:
    limits: dict[Split, int | None] = {"train": settings.train_repetitions, "test": settings.test_repetitions}
    reading = Reading(source, subject, settings)
    recordings, channels, inputs, first = reading.recordings, reading.channels, reading.inputs, reading.recordings[0]
    with scratch_in(job.out) as scratch:
        files, cutters = reading.cutters(scratch)
        with progress(subject, sum(len(trials.places) for trials in files), "trial") as bar:
            averaged = average(cutters, channels, inputs, limits, bar.update, scratch)
        times = np.round(cutters[0].times, 9) + 0.0
        _write(job.out, averaged, channels, inputs, times)
        keep_recorded(job.out, reading, averaged.splits["train"])
        write_schedule(job.out, averaged)

    marked = {recording: bad_channels([recording], settings) for recording in recordings}
    bad = list(dict.fromkeys(name for names in marked.values() for name in names))
    zeroed = list(dict.fromkeys(name for each, names in marked.items() for name in beyond_repair(each, names)))
    checks = quality.summary(files, averaged, times) | reading.vetting.summary
    checks |= {"bad_channels": bad, "zeroed_channels": zeroed}
    write_json(job.out / QUALITY, checks)
    released = first.whitened_by if isinstance(first, Cut) else None
    if released and settings.fold:  # a fold's test trials include some of the release's training trials
        released = "training and test"
    ours = f"training trials, {len(inputs)} channels" if averaged.whiteners else "none"
    return {
        "dataset": settings.dataset,
        "subject": subject,
        "release": first.release,
        "simulated": simulated,
        "channels": channels,
        "sfreq": reading.span.rate,
        "window": [float(times[0]), float(times[-1])],
        "samples": len(times),
        "whitener": f"{released} trials, as released" if released else ours,
        "whitener_saw_test": "test" in (released or ""),
        "images": {split: len(averaged.splits[split].images) for split in SPLITS},
        "repetitions": {split: round(float(averaged.splits[split].repetitions.mean()), 2) for split in SPLITS},
        "cautions": quality.cautions(reading.shown, files, reading.span, reading.settings),
        "quality": checks,
    }
