"""The COCO captions of NSD's pictures."""

from pathlib import Path

import numpy as np

from stages.datasets.fmri.study import reading
from stages.errors import CaiaError

PER_PICTURE = 5


def read_captions(path: Path, pictures: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    with reading(path):
        stored = np.load(path, mmap_mode="r")
    if stored.shape != (pictures, PER_PICTURE) or stored.dtype.kind != "U":
        raise CaiaError(
            f"{path} holds {stored.dtype} in the shape {stored.shape}, but {pictures:,} pictures need text in the "
            f"shape {(pictures, PER_PICTURE)}. Replace the file, or move it away to go without captions."
        )
    return np.array(stored[rows].tolist())  # as wide as the longest caption
