"""Whitens and averages one subject's trials in a single pass over the files."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stages.datasets.trials import SPLITS, ContinuousTrials, Split
from stages.dsp.whitening import shrunk_covariances, whitener
from stages.errors import CaiaError
from stages.parallel import threaded
from stages.preprocess.cutting import Cutter
from stages.preprocess.selection import first_showings, rows_of
from stages.preprocess.settings import PreprocessSettings

ROWS_PER_PRODUCT = 256


@dataclass(frozen=True)
class Average:
    images: np.ndarray
    concepts: np.ndarray
    repetitions: np.ndarray
    epochs: np.ndarray  # (images, channels, times)


def _empty_average(cutters: Sequence[Cutter], split: Split, channels: int) -> Average:
    mine = [cutter for cutter in cutters if cutter.trials.split == split]
    images, first = np.unique(np.concatenate([c.trials.images[c.kept] for c in mine]), return_index=True)
    concepts = np.concatenate([c.trials.concepts[c.kept] for c in mine])[first]
    epochs = np.zeros((len(images), channels, len(mine[0].times)), np.float32)
    return Average(images, concepts, np.zeros(len(images), np.int32), epochs)


def _add_trials(
    cutter: Cutter,
    channels: Sequence[str],
    sums: np.ndarray,
    targets: np.ndarray,
    advance: Callable[[int], object],
) -> np.ndarray:
    """Add each kept trial to its row of `sums` (-1 for none). Returns the mean noise covariance."""
    trials, rows = cutter.trials, rows_of(channels, cutter.trials)
    _, image_of, showings = np.unique(trials.images[cutter.kept], return_inverse=True, return_counts=True)
    weights = 1 / (showings[image_of] * len(showings))  # every image counts equally

    def read(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
        with np.errstate(all="ignore"):
            epochs = cutter.cut(cutter.kept[block], rows)
        if not np.isfinite(epochs).all():
            trial, channel, _ = np.argwhere(~np.isfinite(epochs))[0]
            raise CaiaError(
                f"{trials.path} has NaN or infinite values in channel {channels[channel]}, in a trial of "
                f"{trials.images[cutter.kept[block[trial]]]}. Repair the file, or download it again."
            )
        if cutter.noise is None:
            return block, epochs, 0.0
        return block, epochs, np.tensordot(weights[block], shrunk_covariances(epochs[:, :, cutter.noise]), 1)

    covariance = np.zeros((len(rows), len(rows)))
    for block, epochs, share in threaded(read, cutter.blocks):
        covariance += share
        for target, epoch in zip(targets[block], epochs, strict=True):
            if target >= 0:
                sums[target] += epoch[:, cutter.window]
        advance(len(block))
    return covariance


def average(
    cutters: Sequence[Cutter],
    channels: Sequence[str],
    settings: PreprocessSettings,
    advance: Callable[[int], object],
) -> tuple[dict[Split, Average], list[str], list[np.ndarray]]:
    """The averages, the channels that the whitener reads, and each day's (channels, those) matrix.

    `cutters` go day by day, training first: a day's test trials get its training trials' whitener.
    """
    first = cutters[0].trials
    whitens = isinstance(first, ContinuousTrials) and settings.whiten != "none"
    inputs = list(first.channels if whitens and settings.whiten == "all" else channels)
    averages = {split: _empty_average(cutters, split, len(channels)) for split in SPLITS}
    limits = {"train": settings.train_repetitions, "test": settings.test_repetitions}
    seen: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
    matrices: list[np.ndarray] = []

    for cutter in cutters:
        split = cutter.trials.split
        total, images = averages[split], cutter.trials.images[cutter.kept]
        taken = first_showings(images, limits[split], seen[split])
        rows = np.searchsorted(total.images, images)
        np.add.at(total.repetitions, rows[taken], 1)
        if not whitens:
            _add_trials(cutter, inputs, total.epochs, np.where(taken, rows, -1), advance)
            continue
        # Whitening is linear, so it is applied once to each image's sum instead of to every trial.
        shown, targets = np.unique(rows, return_inverse=True)
        sums = np.zeros((len(shown), len(inputs), len(cutter.times)), np.float32)
        covariance = _add_trials(cutter, inputs, sums, np.where(taken, targets, -1), advance)
        if split == "train":
            if not covariance.any():
                raise CaiaError(
                    f"{cutter.trials.path} has no usable signal to whiten by. Leave that day out with --day."
                )
            matrices.append(whitener(covariance)[[inputs.index(name) for name in channels]].astype(np.float32))
        for start in range(0, len(shown), ROWS_PER_PRODUCT):
            part = slice(start, start + ROWS_PER_PRODUCT)
            total.epochs[shown[part]] += matrices[-1] @ sums[part]

    for split, total in averages.items():
        if (limit := limits[split]) and limit > total.repetitions.max():
            raise CaiaError(
                f"No {split} picture has {limit} repetitions beside {first.path}; the most is "
                f"{total.repetitions.max()}. Lower --{split}-repetitions."
            )
        total.epochs[...] /= total.repetitions[:, None, None].astype(np.float32)
    return averages, inputs, matrices
