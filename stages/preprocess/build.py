"""Writes one subject's epochs artifact."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
import numpy as np
from threadpoolctl import threadpool_limits

from stages.datasets.trials import SPLITS, Cut, Recording, Source, Split, Trials
from stages.errors import CaiaError
from stages.parallel import progress
from stages.preprocess import quality
from stages.preprocess.averaging import Averaged, average
from stages.preprocess.cleaning import cleaner
from stages.preprocess.cutting import Cutter, cutter_for
from stages.preprocess.mixing import bad_channels
from stages.preprocess.screening import reject, require_trials, screen
from stages.preprocess.selection import pick_channels, rows_of, shared_channels
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span, choose_span
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Job
from stages.workspace.files import write_json

QUALITY = "quality.json"


def _whitening(first: Recording, settings: PreprocessSettings) -> str:
    """Across which channels caia whitens."""
    if not isinstance(first, Cut) or not first.published:
        return settings.whiten or "all"
    resamples, mixes = settings.sfreq not in (None, first.rate), settings.reference or settings.bad_channels
    if first.whitened_by and (settings.whiten not in (None, "all") or resamples or mixes):
        raise CaiaError(
            f"{first.path} is already whitened and at {first.rate:g} Hz. "
            "Leave out --whiten, --sfreq, --reference and --bad-channels, or start from the raw release."
        )
    return "none" if first.whitened_by else settings.whiten or "none"


def _require_known(names: Sequence[str], recordings: Sequence[Recording]) -> None:
    known = {name: 0 for each in recordings for name in (each.info.ch_names if each.info else each.channels)}
    rows_of(names, known, recordings[0], "bad-channels")


def _cutters(
    files: list[Trials], inputs: list[str], span: Span, settings: PreprocessSettings, whitens: bool, scratch: Path
) -> tuple[list[Trials], list[Cutter]]:
    require_trials(files)
    clean = cleaner(files, inputs, settings, scratch)
    files = [reject(trials, clean(trials.recording), inputs, span, settings) for trials in files]
    require_trials(files)
    cutters = [cutter_for(each, clean(each.recording), span, settings, whitens) for each in files if len(each.places)]
    for cutter in cutters:
        if cutter.times.shape != cutters[0].times.shape or not np.allclose(cutter.times, cutters[0].times):
            raise CaiaError(
                f"{cutter.trials.recording.path} and {files[0].recording.path} have different sample times. "
                "Take both from one release, or choose a window that both hold."
            )
    return files, cutters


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
    shown = source.trials(subject)
    recordings = [trials.recording for trials in shown]
    first = recordings[0]
    channels, whitening = pick_channels(settings.channels, recordings), _whitening(first, settings)
    inputs = shared_channels(recordings) if whitening == "all" else channels
    _require_known(settings.bad_channels, recordings)
    if settings.or_shorter:
        ends = (float(each.times[-1]) - settings.trigger_delay for each in recordings if isinstance(each, Cut))
        settings = settings.model_copy(update={"tmax": min([settings.tmax, *ends])})
    span = choose_span(shown, settings)
    limits: dict[Split, int | None] = {"train": settings.train_repetitions, "test": settings.test_repetitions}
    # One BLAS thread for each of our threads is faster here, and gives the same sums on any core count.
    with threadpool_limits(1, "blas"), mne.use_log_level("error"), TemporaryDirectory(dir=job.out) as scratch:
        screened = screen(shown, span, settings)
        files, cutters = _cutters(screened, inputs, span, settings, whitening != "none", Path(scratch))
        with progress(subject, sum(len(trials.places) for trials in files), "trial") as bar:
            averaged = average(cutters, channels, inputs, limits, bar.update, Path(scratch))
        times = np.round(cutters[0].times, 9) + 0.0
        _write(job.out, averaged, channels, inputs, times)

    bad = list(dict.fromkeys(name for recording in recordings for name in bad_channels([recording], settings)))
    checks = quality.summary(files, averaged, inputs, times) | {"bad_channels": bad}
    write_json(job.out / QUALITY, checks)
    released = first.whitened_by if isinstance(first, Cut) else None
    ours = f"training trials, {len(inputs)} channels" if averaged.whiteners else "none"
    return {
        "dataset": settings.dataset,
        "subject": subject,
        "release": first.release,
        "simulated": simulated,
        "channels": channels,
        "sfreq": span.rate,
        "window": [float(times[0]), float(times[-1])],
        "samples": len(times),
        "whitener": f"{released} trials, as released" if released else ours,
        "whitener_saw_test": "test" in (released or ""),
        "images": {split: len(averaged.splits[split].images) for split in SPLITS},
        "repetitions": {split: round(float(averaged.splits[split].repetitions.mean()), 2) for split in SPLITS},
        "cautions": quality.cautions(shown, files, span, settings),
        "quality": checks,
    }
