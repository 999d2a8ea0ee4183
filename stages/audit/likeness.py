"""Finds copies of a picture that were saved again or resized."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stages.datasets.pictures import load_picture
from stages.workspace.arrays import Layout, read_array, row_numbers
from stages.workspace.artifact import Artifact, Job
from stages.workspace.rows import IDS, fill_rows

SIZE = 24
SAME = 0.8  # see docs/scores.md for what copies and different pictures reach


def build_thumbnails(job: Job, digests: Sequence[str], files: Mapping[str, str]) -> dict[str, Any]:
    """`files` gives the path of each digest."""

    def compute(block: Sequence[str]) -> dict[str, np.ndarray]:
        return {"thumbnail": np.stack([load_picture(files[digest], SIZE) for digest in block])}

    return fill_rows(job, digests, {"thumbnail": Layout((SIZE, SIZE, 3), "u1")}, compute, {"size": SIZE})


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Unrelated pictures often share their broad shading, but not where it changes."""
    values = thumbnails.astype(np.float32)
    return np.hstack([np.diff(values, axis=axis).reshape(len(values), -1) for axis in (1, 2)])


def likeness(thumbnails: Artifact, these: Sequence[str], those: Sequence[str]) -> np.ndarray:
    """(these, those), by digest: 1 for equal edges, about 0 for unrelated ones."""
    stored, row_of = read_array(thumbnails.path, "thumbnail"), row_numbers(thumbnails.path, IDS)
    left, right = (_edges(stored[[row_of[digest] for digest in digests]]) for digests in (these, those))
    energy = np.einsum("ne,ne->n", left, left)[:, None] + np.einsum("ne,ne->n", right, right)
    return 2 * left @ right.T / energy.clip(1)
