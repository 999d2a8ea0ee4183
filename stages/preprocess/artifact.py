"""Reads an epochs artifact, and those that hold more of its test trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stages.datasets.channels import matched
from stages.workspace.arrays import GROUP, read_array
from stages.workspace.artifact import Artifact


@dataclass(frozen=True)
class Epochs:
    signals: np.ndarray  # (images, channels, times)
    images: np.ndarray
    concepts: np.ndarray

    def only(self, kept: np.ndarray) -> "Epochs":
        return self if kept.all() else Epochs(self.signals[kept], self.images[kept], self.concepts[kept])


def epochs_among(inputs: Mapping[str, Artifact]) -> list[Artifact]:
    return [artifact for artifact in inputs.values() if artifact.manifest.stage == "epochs"]


def channel_rows(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Where each name is, however it is spelt there."""
    found = matched(names, among)
    return [among.index(found[name]) for name in names]


def read_whiteners(epochs: Artifact) -> dict[int, np.ndarray]:
    """Each day's (channels, inputs) matrix. Empty if caia did not whiten these epochs."""
    if not (epochs.path / GROUP / "whitener").is_dir():
        return {}
    return dict(zip(read_array(epochs.path, "whitener_day").tolist(), read_array(epochs.path, "whitener"), strict=True))


def labelled(images: np.ndarray, concepts: np.ndarray) -> set[tuple[str, str]]:
    return set(zip(images.tolist(), concepts.tolist(), strict=True))


def read_labels(artifact: Artifact, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's image id and concept."""
    return read_array(artifact.path, f"{split}_image"), read_array(artifact.path, f"{split}_concept")


def read_epochs(artifact: Artifact, split: str, channels: Sequence[str]) -> Epochs:
    """In a trials or prestimulus artifact, a picture has several rows, and they lie together."""
    signals, rows = read_array(artifact.path, f"{split}_epochs"), channel_rows(channels, artifact.info["channels"])
    as_stored = rows == list(range(signals.shape[1]))  # then a copy is spared
    return Epochs(signals if as_stored else signals[:, rows], *read_labels(artifact, split))
