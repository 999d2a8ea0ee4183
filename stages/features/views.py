"""The copies of each picture that go through the network, as bytes (pictures, views, 3, height, width)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.datasets.pictures import load_picture
from stages.features.settings import KERNELS
from stages.saliency.blur import SIZE, even_blur, ubp_blur
from stages.workspace.arrays import open_array, read_rows, row_numbers
from stages.workspace.artifact import Artifact
from stages.workspace.rows import IDS

SAMPLE = 8


@dataclass(frozen=True)
class Views:
    ids: list[str]
    count: int
    read: Callable[[Sequence[str]], np.ndarray]
    recipe: dict[str, Any]  # what the pixels depend on, besides the features' own settings
    sharpness: float = 1  # the largest share of the unblurred picture in any pixel

    def sample(self) -> np.ndarray:
        """The first and last view of a few pictures, which are the same in every shard."""
        return self.read(self.ids[:SAMPLE])[:, sorted({0, self.count - 1})]


def stored_pairs(saliency: Artifact) -> Views:
    row_of, pairs = row_numbers(saliency.path, IDS), open_array(saliency.path, "pair")
    recipe = {"saliency": saliency.info["recipe"], "saliency_version": saliency.manifest.stage_version}
    sharpness = 1 - saliency.info["recipe"]["w0"]
    return Views(list(row_of), 2, lambda ids: read_rows(pairs, [row_of[each] for each in ids]), recipe, sharpness)


def from_files(views: str, files: Mapping[str, str], fit: str, network_size: int) -> Views:
    """`files` gives the path of each picture, by the digest of its content."""
    blur = ubp_blur if views == "uncertainty" else even_blur
    size = network_size if views == "original" else SIZE  # kernels are in pixels of the published size

    def read(ids: Sequence[str]) -> np.ndarray:
        pictures = (load_picture(files[picture], size, fit) for picture in ids)
        copies = [[blur(picture, kernel) for kernel in KERNELS[views]] for picture in pictures]
        return np.moveaxis(np.array(copies), -1, 2)

    return Views(sorted(files), len(KERNELS[views]), read, {"fit": fit}, 0.5 if blur is ubp_blur else 1)
