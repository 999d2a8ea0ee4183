"""Stores small copies of pictures, which outlive their files."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from stages.datasets.copies import find_copies, sketches_of
from stages.datasets.pictures import load_picture
from stages.workspace.arrays import Layout, read_array
from stages.workspace.artifact import Artifact, Job
from stages.workspace.rows import IDS, fill_rows

SIZE = 224


def build_thumbnails(job: Job, digests: Sequence[str], files: Mapping[str, str], fit: str) -> dict[str, Any]:
    """Store the pictures as the model saw them. `files` gives the path of each digest."""

    def compute(block: Sequence[str]) -> dict[str, np.ndarray]:
        return {"thumbnail": np.stack([load_picture(files[digest], SIZE, fit) for digest in block])}

    return fill_rows(job, digests, {"thumbnail": Layout((SIZE, SIZE, 3), "u1")}, compute, {"size": SIZE, "fit": fit})


def copies_in(thumbnails: Artifact) -> list[list[str]]:
    """Return the pairs of digests whose thumbnails show one picture."""
    digests, pictures = read_array(thumbnails.path, IDS).tolist(), list(read_array(thumbnails.path, "thumbnail"))
    return [[digests[one], digests[other]] for one, other in find_copies(sketches_of(pictures, Image.fromarray))]
