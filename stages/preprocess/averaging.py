"""Whitens and averages one subject's trials in a single pass over the files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.datasets.stored import Rows, zeros
from stages.datasets.trials import SPLITS, Split
from stages.dsp.whitening import shrunk_covariances, whitener
from stages.errors import CaiaError
from stages.parallel import threaded
from stages.preprocess.cutting import Cutter
from stages.preprocess.selection import turns

ROWS_PER_PRODUCT = 256
HALVED_PICTURES = 1000  # enough for a steady reliability, at little memory


class Average:
    """One split's sums. A few pictures' every other showing is summed apart, to measure reliability."""

    def __init__(self, cutters: Sequence[Cutter], channels: int, limit: int | None, scratch: Path) -> None:
        first = cutters[0].trials
        shown = np.concatenate([cutter.trials.images for cutter in cutters])
        self.images, earliest, rows = np.unique(shown, return_index=True, return_inverse=True)
        self.concepts = np.concatenate([cutter.trials.concepts for cutter in cutters])[earliest]
        turn = turns(rows)
        taken = turn < (limit or len(shown))
        self.repetitions = np.bincount(rows[taken]).astype(np.int32)
        if limit and limit > self.repetitions.max():
            raise CaiaError(
                f"No {first.split} picture has {limit} repetitions beside {first.recording.path}; the most is "
                f"{self.repetitions.max()}. Lower --{first.split}-repetitions."
            )
        self._halved = np.flatnonzero(self.repetitions > 1)[:HALVED_PICTURES]
        apart = np.isin(rows, self._halved) & (turn % 2 == 1)
        rows = np.where(apart, len(self.images) + np.searchsorted(self._halved, rows), rows)
        ends = np.cumsum([len(cutter.trials.images) for cutter in cutters])
        self.rows = dict(zip(cutters, np.split(np.where(taken, rows, -1), ends[:-1]), strict=True))
        self.sums = zeros((len(self.images) + len(self._halved), channels, len(cutters[0].times)), scratch)

    def finish(self) -> None:
        self.epochs = (
            self.sums[: len(self.images)] if isinstance(self.sums, np.ndarray) else self.sums.first(len(self.images))
        )
        odd = self.sums[len(self.images) :]
        counts = self.repetitions[self._halved, None, None].astype(np.float32)
        self.halves = self.epochs[self._halved] / np.ceil(counts / 2), odd / np.floor(counts / 2)
        self.epochs[self._halved] += odd
        for start in range(0, len(self.images), ROWS_PER_PRODUCT):
            part = slice(start, start + ROWS_PER_PRODUCT)
            self.epochs[part] /= self.repetitions[part, None, None].astype(np.float32)


@dataclass(frozen=True)
class Averaged:
    splits: dict[Split, Average]
    whiteners: dict[int, np.ndarray]  # each day's (channels, inputs) matrix


class _Pass:
    def __init__(self, inputs: Sequence[str], advance: Callable[[int], object], scratch: Path) -> None:
        self._inputs, self._advance, self._scratch = inputs, advance, scratch

    def add(self, cutter: Cutter, sums: Rows, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Add each trial to its row of `sums` (-1 for none). Returns the weighted sum of their noise covariances."""
        trials = cutter.trials

        def read(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
            with np.errstate(all="ignore"):
                epochs = cutter.cut(block)
            if not np.isfinite(epochs).all():
                trial, channel, _ = np.argwhere(~np.isfinite(epochs))[0]
                raise CaiaError(
                    f"{trials.recording.path} has NaN or infinite values in channel {self._inputs[channel]}, in a "
                    f"trial of {trials.images[block[trial]]}. Repair the file, or use --bad-channels or --reject."
                )
            if cutter.noise is None or weights is None:
                return block, epochs, 0.0
            return block, epochs, np.tensordot(weights[block], shrunk_covariances(epochs[:, :, cutter.noise]), 1)

        covariance = np.zeros((len(self._inputs),) * 2)
        for block, epochs, share in threaded(read, cutter.blocks):
            covariance += share
            for target, epoch in zip(targets[block], epochs[:, :, cutter.window], strict=True):
                if target >= 0:
                    sums[target] += epoch
            self._advance(len(block))
        return covariance

    def sum_day(self, cutters: Sequence[Cutter], total: Average) -> tuple[np.ndarray, Rows, np.ndarray]:
        """The rows of `total` that these trials go to, their unwhitened sums, and their mean covariance."""
        rows = np.concatenate([total.rows[cutter] for cutter in cutters])
        shown = np.unique(rows[rows >= 0])
        images = np.concatenate([cutter.trials.images for cutter in cutters])
        _, image_of, showings = np.unique(images, return_inverse=True, return_counts=True)
        weights = 1 / (showings[image_of] * len(showings))  # every image counts equally
        sums = zeros((len(shown), len(self._inputs), total.sums.shape[2]), self._scratch)
        covariance, start = np.zeros((len(self._inputs),) * 2), 0
        for cutter in cutters:
            mine = total.rows[cutter]
            targets = np.where(mine >= 0, np.searchsorted(shown, mine), -1)
            covariance += self.add(cutter, sums, targets, weights[start : start + len(mine)])
            start += len(mine)
        return shown, sums, covariance


def average(
    cutters: Sequence[Cutter],
    channels: Sequence[str],
    inputs: Sequence[str],
    limits: dict[Split, int | None],
    advance: Callable[[int], object],
    scratch: Path,
) -> Averaged:
    """The cutters give the `inputs`, which a whitener turns into the `channels`.

    A day's whitener comes from its own training trials, or from all other days' if it has none.
    """
    of_split = {split: [cutter for cutter in cutters if cutter.trials.split == split] for split in SPLITS}
    totals = {split: Average(of_split[split], len(channels), limits[split], scratch) for split in SPLITS}
    reading, covariances = _Pass(inputs, advance, scratch), {}
    whiteners: dict[int, np.ndarray] = {}
    for split, total in totals.items():
        for day in sorted({cutter.trials.recording.day for cutter in of_split[split]}):
            mine = [cutter for cutter in of_split[split] if cutter.trials.recording.day == day]
            if of_split["train"][0].noise is None:
                for cutter in mine:
                    reading.add(cutter, total.sums, total.rows[cutter])
                continue
            # Whitening is linear, so it is applied once to each image's sum instead of to every trial.
            shown, sums, covariance = reading.sum_day(mine, total)
            if split == "train":
                if not covariance.any():
                    path = mine[0].trials.recording.path
                    raise CaiaError(f"{path} has no usable signal to whiten by. Leave that day out with --day.")
                covariances[day] = covariance
            if day not in whiteners:
                matrix = whitener(covariances[day] if day in covariances else np.mean([*covariances.values()], axis=0))
                whiteners[day] = matrix[[inputs.index(name) for name in channels]].astype(np.float32)
            for start in range(0, len(shown), ROWS_PER_PRODUCT):
                part = slice(start, start + ROWS_PER_PRODUCT)
                total.sums[shown[part]] += whiteners[day] @ sums[part]
            del sums  # before the next day's are made
        total.finish()
    return Averaged(totals, dict(sorted(whiteners.items())))
