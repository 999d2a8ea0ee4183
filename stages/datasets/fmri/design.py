"""Which picture each trial of NSD showed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.datasets.fmri.containers import variable
from stages.errors import CaiaError

BETA_SCALE = 1 / 300  # to percent signal change


@dataclass(frozen=True)
class Design:
    shown: np.ndarray  # the 0-based image id of each trial
    shared: np.ndarray  # the ids of the test pictures, which every subject saw


def read_design(path: Path, subject: int) -> Design:
    """The file counts trials' slots, images and subjects from 1."""
    keys = ("masterordering", "subjectim", "sharedix")
    slots, images, shared = (variable(path, key).as_rows().astype(int) for key in keys)
    if not 1 <= subject <= len(images) or not 1 <= slots.min() <= slots.max() <= images.shape[1] or images.min() < 1:
        raise CaiaError(f"{path} does not give the pictures of subject {subject}. Download it again.")
    return Design(images[subject - 1, slots.ravel() - 1] - 1, shared.ravel() - 1)


def by_first_showing(shown: np.ndarray) -> np.ndarray:
    return shown[np.sort(np.unique(shown, return_index=True)[1])]


def image_ids(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"nsd-{number:05d}" for number in numbers])
