"""Reads a features or saliency artifact by image id."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stages.parallel import threaded
from stages.workspace.arrays import open_array, read_rows, row_numbers
from stages.workspace.artifact import Artifact
from stages.workspace.rows import IDS

ROWS_PER_READ = 64


class PictureRows:
    """Features (views, regions, width), or blur pairs. `pictures` links image ids to picture content."""

    def __init__(self, stored: Artifact, pictures: Artifact) -> None:
        self._array = open_array(stored.path, "features" if stored.manifest.stage == "features" else "pair")
        row_of = row_numbers(stored.path, IDS)
        self._row_of = {image: row_of[digest] for image, digest in pictures.manifest.sources.items()}
        self.shape = self._array.shape[1:]

    def rows_of(self, images: Sequence[str] | np.ndarray) -> np.ndarray:
        return np.array([self._row_of[image] for image in images], int)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return read_rows(self._array, rows)

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The same rows a few at a time, read ahead. Ascending rows are fastest."""
        return threaded(self.read, np.split(rows, range(ROWS_PER_READ, len(rows), ROWS_PER_READ)), threads=1)


def picture_rows(model_inputs: Mapping[str, Artifact]) -> PictureRows:
    return PictureRows(model_inputs.get("features") or model_inputs["saliency"], model_inputs["pictures"])
