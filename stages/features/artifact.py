"""Reads a features or saliency artifact by image id."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stages.errors import CaiaError, a_few
from stages.parallel import threaded
from stages.workspace.arrays import open_array, read_array, read_rows, row_numbers
from stages.workspace.artifact import Artifact
from stages.workspace.rows import IDS

ROWS_PER_READ = 64
TAUGHT = "taught_gains"  # whether the filter's gains were learned from each picture


class PictureRows:
    """Features (views, regions, width), or blur pairs. `pictures` links image ids to picture content.

    The features of the `sharp` picture are read as one more view, after those that `shape` counts.
    """

    copies = np.empty((0, 2), int)  # pairs of rows that show one picture, both ways round

    def __init__(
        self, stored: Artifact, pictures: Artifact, sharp: Artifact | None = None, copies: Artifact | None = None
    ) -> None:
        self._array = open_array(stored.path, "features" if stored.manifest.stage == "features" else "pair")
        self._sharp = open_array(sharp.path, "features") if sharp else None  # the same pictures, in the same order
        row_of = row_numbers(stored.path, IDS)
        self._row_of = {image: row_of[digest] for image, digest in pictures.manifest.sources.items()}
        pairs = [[row_of[digest] for digest in pair] for pair in copies.info["pairs"]] if copies else []
        self.copies = np.array(pairs + [pair[::-1] for pair in pairs], int).reshape(-1, 2)
        self.shape, self.has_sharp = self._array.shape[1:], sharp is not None
        self.layer_widths = tuple(stored.info.get("layer_widths", self.shape[-1:]))

    def rows_of(self, images: Sequence[str] | np.ndarray) -> np.ndarray:
        return np.array([self._row_of[image] for image in images], int)

    def read(self, rows: np.ndarray) -> np.ndarray:
        stored = read_rows(self._array, rows)
        return stored if self._sharp is None else np.concatenate([stored, read_rows(self._sharp, rows)], 1)

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The same rows a few at a time, read ahead. Ascending rows are fastest."""
        return threaded(self.read, np.split(rows, range(ROWS_PER_READ, len(rows), ROWS_PER_READ)), threads=1)


def _refuse_leaking_gains(features: Artifact, rows: PictureRows, model_inputs: Mapping[str, Artifact]) -> None:
    origin, taught = features.info["gains_from"], read_array(features.path, TAUGHT)
    epochs = {name: each for name, each in model_inputs.items() if each.manifest.stage == "epochs"}
    tested = [each for name, each in epochs.items() if name.startswith("test")]
    trained_on = {each.info["subject"] for name, each in epochs.items() if not name.startswith("test")}
    for test in tested:
        images, subject = read_array(test.path, "test_image"), test.info["subject"]
        leaked = a_few(images[taught[rows.rows_of(images)]].tolist())
        same = (origin["layout"], origin["dataset"], origin["subject"]) == ("epochs", test.info["dataset"], subject)
        if leaked or (same and subject not in trained_on):
            what = f"test pictures of {subject} ({leaked})" if leaked else f"{subject}, whom this model leaves out"
            raise CaiaError(
                f"The filter's gains were learned from {what}. Learn them from other data, "
                "or run 'caia features' again without --gains-from."
            )


def stored_pictures(model_inputs: Mapping[str, Artifact]) -> Artifact:
    """A model's features, or for a pixel model its blur pairs."""
    return model_inputs.get("features") or model_inputs["saliency"]


def picture_rows(model_inputs: Mapping[str, Artifact]) -> PictureRows:
    """Refuses features that the model's test data have shaped."""
    stored = stored_pictures(model_inputs)
    rows = PictureRows(stored, model_inputs["pictures"], model_inputs.get("sharp"), model_inputs.get("copies"))
    if "gains_from" in stored.info:
        _refuse_leaking_gains(stored, rows, model_inputs)
    return rows
