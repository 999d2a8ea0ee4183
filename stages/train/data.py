"""A model's training trials, split by concept into those it fits and those that judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from stages.datasets.channels import matched
from stages.datasets.labels import FEWEST_TRAINED, concept_key
from stages.errors import CaiaError
from stages.features.artifact import PictureRows
from stages.model.codes import Coder, Codes
from stages.preprocess.artifact import Epochs, labelled, read_epochs, read_labels
from stages.train.settings import TESTED_ON, TRAINED_ON
from stages.workspace.artifact import Artifact

VALIDATION_CONCEPTS = 200


@dataclass(frozen=True)
class TrainingData:
    signals: Tensor  # (trials, channels, samples)
    pictures: Tensor  # each trial's position in `feature_rows`
    people: Tensor  # each trial's subject, counted from 0
    concepts: Tensor  # each trial's concept, counted from 0
    feature_rows: np.ndarray
    fitted: Tensor  # trial numbers
    galleries: list[Tensor]  # held-out trials; as in the test, each has one subject and one image per concept
    held_out: list[str]
    channels: list[str]
    rate: float
    labels: set[tuple[str, str]]  # image ids with their concepts

    def with_validation(self) -> "TrainingData":
        """Return it with every trial fitted, and none left to judge by."""
        return replace(self, fitted=torch.arange(len(self.signals)), galleries=[], held_out=[])


def held_out_concepts(concepts: np.ndarray) -> np.ndarray:
    """The same draw for every seed and method, so that validation scores can be compared."""
    names = np.unique(concepts)
    if len(names) < FEWEST_TRAINED:
        raise CaiaError(
            f"The recordings have {len(names)} training concepts, and holding some out needs {FEWEST_TRAINED}. "
            "Preprocess more of them. Copies of a test picture do not count."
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
    shared = first["channels"]
    for artifact in recordings:
        shared = list(matched(shared, artifact.info["channels"]))
    if not shared:
        raise CaiaError("The subjects have no channel name in common. Train without --loso, or rename the channels.")
    return list(shared)


def teachers(inputs: Mapping[str, Artifact]) -> list[Artifact]:
    return [inputs[name] for name in sorted(inputs) if name.startswith(TRAINED_ON)]


def _leaks(images: np.ndarray, tested_on: Sequence[Artifact], features: PictureRows) -> np.ndarray:
    """Tell which pictures are a test picture, under any name, or a copy of one."""
    tested = features.rows_of(np.concatenate([read_labels(each, "test")[0] for each in tested_on]))
    one, other = features.copies.T
    return np.isin(features.rows_of(images), [*tested, *other[np.isin(one, tested)]])


def _of_test_concept(concepts: np.ndarray, tested_on: Sequence[Artifact]) -> np.ndarray:
    """Another subject's table may spell a concept otherwise."""
    tested = {concept_key(concept) for each in tested_on for concept in read_labels(each, "test")[1].tolist()}
    return np.isin(concepts, [concept for concept in set(concepts.tolist()) if concept_key(concept) in tested])


def _tested_on(inputs: Mapping[str, Artifact]) -> list[Artifact]:
    return [inputs[name] for name in sorted(inputs) if name.startswith(TESTED_ON)]


def copies_left_out(inputs: Mapping[str, Artifact], features: PictureRows) -> int:
    """Count the training pictures that leave only because they are copies of a test picture."""
    images, concepts = np.hstack([read_labels(teacher, "train") for teacher in teachers(inputs)])
    tested_on = _tested_on(inputs)
    return len(set(images[_leaks(images, tested_on, features) & ~_of_test_concept(concepts, tested_on)]))


def training_epochs(
    trained_on: Sequence[Artifact], tested_on: Sequence[Artifact], features: PictureRows, channels: Sequence[str]
) -> list[Epochs]:
    """Reads training epochs only. Of the tests it reads the labels, to keep those concepts and pictures out."""
    # Another subject may have another split.
    return [
        epochs.only(~_of_test_concept(epochs.concepts, tested_on) & ~_leaks(epochs.images, tested_on, features))
        for epochs in (read_epochs(teacher, "train", channels) for teacher in trained_on)
    ]


def load_training(inputs: Mapping[str, Artifact], features: PictureRows) -> TrainingData:
    trained_on, tested_on = teachers(inputs), _tested_on(inputs)
    channels = _shared_channels([*trained_on, *tested_on])
    subjects = training_epochs(trained_on, tested_on, features, channels)
    data = split_for_validation(subjects, features, channels, trained_on[0].info["sfreq"])
    if not any((data.signals[trials] != data.signals[data.fitted[0]]).any() for trials in data.fitted.split(64)):
        raise CaiaError("The training epochs are all zero, or all the same. Check the recordings and --channels.")
    return data


def _sides(concepts: np.ndarray, rows: np.ndarray, held_out: np.ndarray, copies: np.ndarray) -> tuple[Tensor, Tensor]:
    """Number each trial's concept, and list the trials to fit.

    A picture and its copies count under one concept, a held-out one if they have any, so that none judges another.
    """
    names, numbers = np.unique(concepts, return_inverse=True)
    rank = numbers + len(names) * ~np.isin(concepts, held_out)
    for one, other in copies:
        linked = (rows == one) | (rows == other)
        rank[linked] = rank[linked].min(initial=2 * len(names))
    if (rank < len(names)).all():
        raise CaiaError("Every training picture is a copy of one that is held out. Record more different pictures.")
    return torch.from_numpy(rank % len(names)), torch.from_numpy(np.flatnonzero(rank >= len(names)))


def split_for_validation(
    subjects: Sequence[Epochs], features: PictureRows, channels: list[str], rate: float, chosen: Sequence[str] = ()
) -> TrainingData:
    """Hold out the `chosen` concepts, or else the usual draw."""
    concepts = np.concatenate([epochs.concepts for epochs in subjects])
    held_out = np.intersect1d(chosen, concepts) if chosen else held_out_concepts(concepts)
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
    numbers, fitted = _sides(concepts, rows[pictures], held_out, features.copies)
    return TrainingData(
        torch.from_numpy(
            subjects[0].signals if len(subjects) == 1 else np.concatenate([each.signals for each in subjects])
        ),
        torch.from_numpy(pictures),
        torch.arange(len(subjects)).repeat_interleave(torch.tensor([len(epochs.images) for epochs in subjects])),
        numbers,
        rows,
        fitted,
        galleries,
        held_out.tolist(),
        channels,
        rate,
        labelled(np.concatenate([epochs.images for epochs in subjects]), concepts),
    )


def code_pictures(coder: Coder, features: PictureRows, rows: np.ndarray) -> Codes:
    # Filled in place: joining the blocks afterwards would double the memory.
    one = coder(torch.from_numpy(features.read(rows[:1])))
    codes, start = Codes(*(part.new_empty(len(rows), *part.shape[1:]) for part in one)), 0
    for block in features.blocks(rows):
        for whole, part in zip(codes, coder(torch.from_numpy(block)), strict=True):
            whole[start : start + len(block)] = part
        start += len(block)
    return codes
