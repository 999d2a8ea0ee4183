"""Reads an epochs artifact, and those that hold more of its test trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stages.datasets.channels import plain
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact


@dataclass(frozen=True)
class Epochs:
    signals: np.ndarray  # (images, channels, times)
    images: np.ndarray
    concepts: np.ndarray

    def only(self, kept: np.ndarray) -> "Epochs":
        return self if kept.all() else Epochs(self.signals[kept], self.images[kept], self.concepts[kept])


def labelled(images: np.ndarray, concepts: np.ndarray) -> set[tuple[str, str]]:
    return set(zip(images.tolist(), concepts.tolist(), strict=True))


def read_labels(artifact: Artifact, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's image id and concept."""
    return read_array(artifact.path, f"{split}_image"), read_array(artifact.path, f"{split}_concept")


def read_epochs(artifact: Artifact, split: str, channels: Sequence[str]) -> Epochs:
    """In a trials or prestimulus artifact, a picture has several rows, and they lie together."""
    signals, stored = read_array(artifact.path, f"{split}_epochs"), [plain(name) for name in artifact.info["channels"]]
    wanted = [plain(name) for name in channels]
    return Epochs(
        signals if wanted == stored else signals[:, list(map(stored.index, wanted))], *read_labels(artifact, split)
    )
