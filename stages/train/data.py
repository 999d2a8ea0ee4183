"""A model's training trials, split by concept into those it fits and those that judge it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stages.datasets.channels import plain
from stages.errors import CaiaError
from stages.features.artifact import Features
from stages.model.codes import Codes, PictureCoder
from stages.preprocess.artifact import read_epochs, read_labels
from stages.train.settings import TRAINED_ON
from stages.workspace.artifact import Artifact

VALIDATION_CONCEPTS = 200
FEWEST_CONCEPTS = 10


@dataclass(frozen=True)
class TrainingData:
    signals: Tensor  # (trials, channels, samples)
    pictures: Tensor  # each trial's position in `feature_rows`
    feature_rows: np.ndarray
    fitted: Tensor  # trial numbers
    galleries: list[Tensor]  # held-out trials; as in the test, each has one subject and one image per concept
    held_out: list[str]
    channels: list[str]


def held_out_concepts(concepts: np.ndarray) -> np.ndarray:
    """The same draw for every seed and method, so that validation scores can be compared."""
    names = np.unique(concepts)
    if len(names) < FEWEST_CONCEPTS:
        raise CaiaError(
            f"The recordings have {len(names)} training concepts, and holding some out needs {FEWEST_CONCEPTS}. "
            "Preprocess more of them."
        )
    return np.sort(np.random.default_rng(0).choice(names, min(VALIDATION_CONCEPTS, len(names) // 5), replace=False))


def _shared_channels(recordings: list[Artifact]) -> list[str]:
    first = recordings[0].info
    for other in (artifact.info for artifact in recordings):
        for name in ("sfreq", "samples", "window"):
            if other[name] != first[name]:
                raise CaiaError(
                    f"{other['subject']} and {first['subject']} differ in {name} ({other[name]} and {first[name]}). "
                    "One model needs them alike: take all subjects from one release, or preprocess with one --sfreq."
                )
    shared = set.intersection(*({plain(name) for name in artifact.info["channels"]} for artifact in recordings))
    if not shared:
        raise CaiaError("The subjects have no channel name in common. Train without --loso, or rename the channels.")
    return [name for name in first["channels"] if plain(name) in shared]


def teachers(inputs: Mapping[str, Artifact]) -> list[Artifact]:
    return [inputs[name] for name in sorted(inputs) if name.startswith(TRAINED_ON)]


def load_training(inputs: Mapping[str, Artifact], features: Features) -> TrainingData:
    """Reads training epochs only. Of the test it reads the labels, to keep those concepts and pictures out."""
    channels = _shared_channels([*teachers(inputs), inputs["test"]])
    test_images, test_concepts = read_labels(inputs["test"], "test")
    test_rows = features.rows_of(test_images)
    # Another subject may have another split, and one picture may have two file names.
    subjects = [
        epochs.only(~np.isin(epochs.concepts, test_concepts) & ~np.isin(features.rows_of(epochs.images), test_rows))
        for epochs in (read_epochs(teacher, "train", channels) for teacher in teachers(inputs))
    ]
    concepts = np.concatenate([epochs.concepts for epochs in subjects])
    held_out = held_out_concepts(concepts)
    rows, pictures = np.unique(
        np.concatenate([features.rows_of(epochs.images) for epochs in subjects]), return_inverse=True
    )
    galleries, start = [], 0
    for epochs in subjects:
        of_concept = [start + np.flatnonzero(epochs.concepts == concept) for concept in held_out]
        for turn in range(max(map(len, of_concept))):
            gallery = [trials[turn] for trials in of_concept if turn < len(trials)]
            if len(gallery) >= 2 and (turn == 0 or 2 * len(gallery) >= len(held_out)):
                galleries.append(torch.tensor(gallery))
        start += len(epochs.concepts)
    if not galleries:
        raise CaiaError("No subject saw two of the held-out concepts. Preprocess more days or concepts.")
    return TrainingData(
        torch.from_numpy(np.concatenate([epochs.signals for epochs in subjects])),
        torch.from_numpy(pictures),
        rows,
        torch.from_numpy(np.flatnonzero(~np.isin(concepts, held_out))),
        galleries,
        held_out.tolist(),
        channels,
    )


def code_pictures(coder: PictureCoder, features: Features, rows: np.ndarray) -> Codes:
    # Filled in place: joining the blocks afterwards would double the memory.
    one = coder(torch.zeros(1, 2, features.regions, features.width))
    codes, start = Codes(*(torch.empty(len(rows), *part.shape[1:]) for part in one)), 0
    for block in features.blocks(rows):
        for whole, part in zip(codes, coder(torch.from_numpy(block)), strict=True):
            whole[start : start + len(block)] = part
        start += len(block)
    return codes
