"""Streams the masked voxels out of NSD's NIfTI files, one volume at a time."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.fmri.study import from_extra, reading
from stages.errors import CaiaError

MOST_VOXELS = 50_000_000  # in a volume; NSD's 1 mm grid has 4 million


def open_image(path: Path, dimensions: int) -> Any:
    """nibabel's array proxy: the header is read, and the values are not."""
    nibabel = from_extra("nibabel", path)
    with reading(path):
        proxy = nibabel.load(path).dataobj
    if len(proxy.shape) != dimensions or not 0 < math.prod(proxy.shape[:3]) <= MOST_VOXELS:
        raise CaiaError(
            f"{path} has the shape {proxy.shape}, where {dimensions} axes and at most {MOST_VOXELS:,} voxels a volume "
            "are expected. Download it again."
        )
    return proxy


def read_mask(path: Path) -> np.ndarray:
    proxy = open_image(path, 3)
    with reading(path):
        mask = np.asarray(proxy) > 0  # -1 marks what is not cortex
    if not mask.any():
        raise CaiaError(f"{path} marks no voxel. Choose another --roi.")
    return mask


def read_betas(path: Path, mask: np.ndarray) -> np.ndarray:
    """(volumes, voxels) float32, equal to nibabel's `get_fdata()[mask].T`."""
    proxy = open_image(path, 4)
    # NIfTI stores the first axis fastest, while columns follow NumPy's order.
    places = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
    betas = np.empty((proxy.shape[3], len(places)), np.float32)
    opener = from_extra("isal.igzip", path).open if path.suffix == ".gz" else open
    with reading(path), opener(path, "rb") as file:
        file.seek(proxy.offset)
        volume = np.empty(mask.size, proxy.dtype)
        for row in betas:
            if file.readinto(volume.view(np.uint8).data) != volume.nbytes:
                raise EOFError("it ends too early")
            row[:] = volume[places]
        file.read(1)  # reaching the end makes gzip compare its checksum
    return betas if (proxy.slope, proxy.inter) == (1, 0) else betas * np.float32(proxy.slope) + np.float32(proxy.inter)
