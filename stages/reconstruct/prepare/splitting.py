"""Decides which rows train and which test."""

from collections.abc import Iterator

import numpy as np
import xxhash

from stages.datasets.fmri.study import UNSPLIT, Part
from stages.errors import CaiaError
from stages.reconstruct.prepare.pictures import digests_of
from stages.reconstruct.prepare.settings import PrepareSettings

FEWEST_TRAINING_ROWS = 4


def _held_out(whole: Part, share: float, seed: int) -> dict[str, Part]:
    """All showings of a picture stay on one side."""
    digests = digests_of(whole)
    pictures = list(dict.fromkeys(digests.tolist()))
    is_test = np.isin(
        digests, np.random.default_rng(seed).permutation(pictures)[: max(2, round(share * len(pictures)))]
    )
    return {"train": whole.only(~is_test), "test": whole.only(is_test)}


def _check(parts: dict[str, Part]) -> None:
    (trained, columns), (tested, test_columns) = parts["train"].responses.shape, parts["test"].responses.shape
    if columns != test_columns:
        raise CaiaError(
            f"The training responses have {columns:,} columns, but the test responses have {test_columns:,}. "
            "Both need the same voxels of the same subject, in the same order."
        )
    if trained < FEWEST_TRAINING_ROWS or not tested:
        raise CaiaError(
            f"That leaves {trained} training and {tested} test rows, and at least {FEWEST_TRAINING_ROWS} and 1 are "
            "needed. Give more pictures, or check --test-share, --unseen and --scans."
        )
    shapes = ["{} x {}".format(*part.picture(part.numbers[0]).shape) for part in (parts["train"], parts["test"])]
    if shapes[0] != shapes[1]:
        raise CaiaError(
            "The training pictures have {} pixels, but the test pictures have {}. Resize them.".format(*shapes)
        )


def split_rows(given: dict[str, Part], settings: PrepareSettings) -> tuple[dict[str, Part], list[str]]:
    """With a sentence for each kind of row that was dropped."""
    parts, remarks = {}, []
    for split, part in given.items():
        recorded = np.isfinite(part.responses).any(1)
        parts[split] = part if recorded.all() else part.only(recorded)
        if lost := part.images[~recorded].tolist():
            remarks.append(f"Rows with no finite value were dropped: {len(lost):,}, the first being {lost[0]}.")
    if UNSPLIT in parts:
        parts = _held_out(parts[UNSPLIT], settings.test_share, settings.split_seed)
    elif settings.unseen and (seen := np.isin(digests_of(parts["train"]), digests_of(parts["test"]))).any():
        parts["train"] = parts["train"].only(~seen)
        remarks.append(f"Training rows that show a test picture were dropped: {seen.sum():,}.")
    _check(parts)
    return parts, remarks


def copied_rows(train: np.ndarray, test: np.ndarray) -> int:
    """How many test responses are also training responses, which no two measurements would be."""

    def digests(rows: np.ndarray) -> Iterator[int]:
        return (xxhash.xxh3_128_intdigest(row.tobytes()) for row in rows)

    return sum(map(set(digests(train)).__contains__, digests(test)))
