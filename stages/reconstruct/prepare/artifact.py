"""Reads a prepared artifact. In each split, row N of every array is the same response."""

from typing import Literal

import numpy as np
import zarr

from stages.errors import CaiaError
from stages.reconstruct.prepare.columns import Columns
from stages.workspace.arrays import open_array, read_array
from stages.workspace.artifact import Artifact

SMALL, MEDIUM, FULL = 64, 224, 512  # the most pixels a side
LARGE = {"train": "medium", "test": "full"}


def read_responses(prepared: Artifact, split: str) -> np.ndarray:
    """(rows, features) float32, finite and not z-scored. A column may be constant."""
    return read_array(prepared.path, f"{split}_responses")


def read_digests(prepared: Artifact, split: str) -> np.ndarray:
    """The digest of each row's picture. Rows that show the same picture share it, across splits too."""
    return read_array(prepared.path, f"{split}_picture")


def read_ids(prepared: Artifact, split: str) -> np.ndarray:
    return read_array(prepared.path, f"{split}_image")


def open_pictures(prepared: Artifact, split: str, size: Literal["small", "large"] = "small") -> zarr.Array:
    """(rows, height, width, 3) bytes, read when sliced. 'large' is `train_medium` or `test_full`."""
    return open_array(prepared.path, f"{split}_{'small' if size == 'small' else LARGE[split]}")


def read_captions(prepared: Artifact, split: str) -> np.ndarray | None:
    """(rows, 5) text, with '' where a picture has fewer."""
    return read_array(prepared.path, f"{split}_captions") if prepared.info["captions"] else None


def as_prepared(prepared: Artifact, responses: np.ndarray) -> np.ndarray:
    """New rows, with the source's columns and units, as this artifact would hold them.

    A gap takes its column's training mean, as it does in the test rows.
    """
    columns, kept = prepared.info["n_source_features"], read_array(prepared.path, "kept")
    if responses.ndim != 2 or responses.shape[1] != columns:
        raise CaiaError(
            f"The responses have the shape {responses.shape}, but the model was fitted to rows of {columns:,} values. "
            "Give one row for each picture, with the same voxels in the same order."
        )
    return Columns(kept, read_array(prepared.path, "train_mean"), prepared.info["scale"]).applied(responses)
