"""Splits a subject's trials anew for one fold of a cross-validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stages.datasets.labels import FEWEST_TRAINED, shuffled
from stages.datasets.trials import PER_TRIAL, SPLITS, Trials
from stages.errors import CaiaError


def _concepts_by_fold(files: Sequence[Trials], subject: str, folds: int, seed: int) -> list[np.ndarray]:
    """Cut the shuffled concepts into stretches, so that one which a subject missed moves few of the others."""
    images, first = np.unique(np.concatenate([trials.images for trials in files]), return_index=True)
    concepts = np.concatenate([trials.concepts for trials in files])[first]
    order = np.array(shuffled(set(concepts.tolist()), seed))
    parts = np.array_split(order, folds)
    if (fewest := len(order) - len(parts[0])) < FEWEST_TRAINED:
        more = "Raise --folds, or count" if len(order) > FEWEST_TRAINED else "Count"
        raise CaiaError(
            f"With {folds} folds, the {len(order)} concepts of {subject} leave {fewest} to train on, and training "
            f"needs {FEWEST_TRAINED}. {more} each picture as a concept with 'caia preprocess --concept-by picture'."
        )
    if min(np.isin(concepts, part).sum() for part in parts) < 2:
        raise CaiaError(
            f"{subject} saw {len(images)} pictures of {len(order)} concepts, so one of {folds} folds would have fewer "
            f"than two pictures to rank. Lower --folds to {len(order) // 2} or less."
        )
    return parts


def split_for_fold(files: Sequence[Trials], subject: str, folds: int, fold: int, seed: int) -> list[Trials]:
    """Make the fold's concepts the test set and all others the training set, whichever side they were on."""
    tested, parts = _concepts_by_fold(files, subject, folds, seed)[fold - 1], []
    for recording in dict.fromkeys(trials.recording for trials in files):
        own = [trials for trials in files if trials.recording is recording]
        joined = {name: np.concatenate([getattr(trials, name) for trials in own]) for name in PER_TRIAL}
        order = np.argsort(joined["places"], kind="stable")
        is_test = np.isin(joined["concepts"][order], tested)
        left_out = sum((Counter(trials.left_out) for trials in own), Counter[str]())
        for split, rows in zip(SPLITS, (order[~is_test], order[is_test]), strict=True):
            kept: dict[str, Any] = {name: values[rows] for name, values in joined.items()}
            parts.append(replace(own[0], **kept, split=split, left_out=left_out if split == "train" else {}))
    return parts
