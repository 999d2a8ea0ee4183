"""Reads an epochs artifact."""

from dataclasses import dataclass

import numpy as np

from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact


@dataclass(frozen=True)
class Epochs:
    signals: np.ndarray  # (images, channels, times)
    images: np.ndarray
    concepts: np.ndarray


def read_epochs(artifact: Artifact, split: str) -> Epochs:
    return Epochs(*(read_array(artifact.path, f"{split}_{name}") for name in ("epochs", "image", "concept")))
