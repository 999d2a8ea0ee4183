"""Finds copies of a picture that were saved again or resized."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from stages.datasets.pictures import load_picture
from stages.workspace.arrays import Layout, read_array, row_numbers
from stages.workspace.artifact import Artifact, Job
from stages.workspace.rows import IDS, fill_rows

SIZE, SEEN_SIZE = 24, 224
SAME = 0.8  # see docs/scores.md for what copies and different pictures reach


def thumbnail(path: str) -> np.ndarray:
    """A JPEG is decoded at a fraction of its size, which is several times as fast."""
    with suppress(OSError, ValueError, SyntaxError), Image.open(path, formats=["JPEG"]) as stored:
        _, (_, _, width, height) = stored.draft("RGB", (2 * SIZE, 2 * SIZE)) or (None, (0, 0, *stored.size))
        side = min(width, height)
        middle = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
        small = stored.resize((SIZE, SIZE), Image.Resampling.BICUBIC, middle)
        return np.asarray(ImageOps.exif_transpose(small).convert("RGB"))
    return load_picture(path, SIZE)


def build_thumbnails(job: Job, digests: Sequence[str], files: Mapping[str, str], fit: str | None) -> dict[str, Any]:
    """`files` gives the path of each digest. With a `fit`, the pictures are large, and as the model saw them."""
    size = SEEN_SIZE if fit else SIZE
    load = partial(load_picture, size=size, fit=fit) if fit else thumbnail

    def compute(block: Sequence[str]) -> dict[str, np.ndarray]:
        return {"thumbnail": np.stack([load(files[digest]) for digest in block])}

    return fill_rows(job, digests, {"thumbnail": Layout((size, size, 3), "u1")}, compute, {"size": size, "fit": fit})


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
