"""Decides which rows train and which test."""

from itertools import compress
from pathlib import Path

import numpy as np
import xxhash

from stages.datasets.fmri.study import UNSPLIT, Part
from stages.errors import CaiaError
from stages.reconstruct.prepare.repeats import Look, look_at, shared_rows
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.workspace.checksums import keep_json, kept_json

FEWEST_TRAINING_ROWS = 4


def _held_out(looks: list[Look], share: float, seed: int) -> np.ndarray:
    """Tell the test rows. All showings of a picture stay on one side."""
    digests = [digest for digest, _ in looks]
    pictures = list(dict.fromkeys(digests))
    return np.isin(digests, np.random.default_rng(seed).permutation(pictures)[: max(2, round(share * len(pictures)))])


def copied_rows(these: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tell which of these responses are also among the others, which no two measurements would be."""
    own, known = ([xxhash.xxh3_128_hexdigest(row.tobytes()) for row in rows] for rows in (these, others))
    return np.isin(own, known)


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
            "needed. Give more pictures, or check --test-share and --scans. Rows that show a test picture train "
            "only with --no-unseen."
        )
    shapes = ["{} x {}".format(*part.picture(part.numbers[0]).shape) for part in (parts["train"], parts["test"])]
    if shapes[0] != shapes[1]:
        raise CaiaError(
            "The training pictures have {} pixels, but the test pictures have {}. Resize them.".format(*shapes)
        )


def _compare(parts: dict[str, Part], settings: PrepareSettings) -> dict[str, list[bool]]:
    """Read every picture. Tell the test rows of a single set, and then which rows of each side the other shows too."""
    looks = {split: look_at(part.numbers.tolist(), part.picture) for split, part in parts.items()}
    is_test = np.zeros(0, bool)
    if UNSPLIT in looks:
        is_test = _held_out(looks[UNSPLIT], settings.test_share, settings.split_seed)
        looks = {"train": list(compress(looks[UNSPLIT], ~is_test)), "test": list(compress(looks[UNSPLIT], is_test))}
    train, test = shared_rows(looks["train"], looks["test"])
    return {"is_test": is_test.tolist(), "train": train.tolist(), "test": test.tolist()}


def split_rows(
    given: dict[str, Part], settings: PrepareSettings, note: Path
) -> tuple[dict[str, Part], dict[str, int], list[str]]:
    """Also count what the two sides shared, and give a sentence for rows that held nothing.

    A rerun after a kill finds the comparison of the pictures in `note`.
    """
    parts, remarks = {}, []
    for split, part in given.items():
        recorded = np.isfinite(part.responses).any(1)
        parts[split] = part if recorded.all() else part.only(recorded)
        if lost := part.images[~recorded].tolist():
            remarks.append(f"Rows with no finite value were dropped: {len(lost):,}, the first being {lost[0]}.")
    keep_json(note, compared := kept_json(note) or _compare(parts, settings))
    is_test, shared, seen = (np.array(compared[name], bool) for name in ("is_test", "train", "test"))
    if whole := parts.get(UNSPLIT):
        parts = {"train": whole.only(~is_test), "test": whole.only(is_test)}
    leaking = (shared & settings.unseen) | copied_rows(parts["train"].responses, parts["test"].responses)
    if leaking.any():
        parts["train"] = parts["train"].only(~leaking)
    _check(parts)
    seen_rows = 0 if settings.unseen else int(seen.sum())
    return parts, {"copies_left_out": int(leaking.sum()), "test_pictures_in_train": seen_rows}, remarks
