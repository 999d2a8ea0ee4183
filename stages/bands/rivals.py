"""Which held-out pictures a band's probe may rank against each other."""

from collections.abc import Mapping, Sequence

import numpy as np

from stages.evaluate.blocks import blocks_in
from stages.evaluate.cautions import terms_of
from stages.evaluate.protocol import is_known_shuffled
from stages.features.artifact import PictureRows
from stages.train.data import TrainingData
from stages.workspace.artifact import Artifact

UNRESTRICTED = (
    "No held-out training picture has a rival in its block, so a band's information is measured across blocks, "
    "and may be nothing but drift."
)


def gallery_blocks(
    model: Artifact, inputs: Mapping[str, Artifact], pictures: PictureRows, data: TrainingData
) -> tuple[Sequence[np.ndarray | None], list[str]]:
    """Return the blocks of each validation gallery, and the cautions on what is measured in them."""
    epochs, unblocked = inputs["test"], [None] * len(data.galleries)
    cautions = terms_of(model, inputs, blocks_in(epochs, pictures))["cautions"]
    rows = [data.feature_rows[data.pictures[trials].numpy()] for trials in data.galleries]
    found = None if is_known_shuffled(epochs.info["dataset"]) else blocks_in(epochs, pictures, np.concatenate(rows))
    if found is None:
        return unblocked, cautions
    blocks = np.split(found, np.cumsum([len(each) for each in rows])[:-1])
    if all(np.bincount(each).max() < 2 for each in blocks):
        return unblocked, [*cautions, UNRESTRICTED]
    return blocks, cautions
