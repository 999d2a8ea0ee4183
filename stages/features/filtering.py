"""The Fourier filter on each view, and which pictures its gains were learned from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from stages.datasets.pictures import load_picture
from stages.features.views import Views
from stages.model.fourier import band_of, filter_bands
from stages.parallel import progress, threaded

SKETCH, LOADED = 16, 64  # pixels a side
SAME = 0.99  # the correlation of two sketches from which they count as one picture
BLOCK = 256


def filtered(views: Views, gains: Sequence[float], size: int) -> Views:
    """The bands keep the cycles a picture that they have at `size` pixels. Finer detail joins the last one."""

    def read(ids: Sequence[str]) -> np.ndarray:
        copies = torch.from_numpy(views.read(ids))
        side = copies.shape[-1]
        bands = (band_of(side, side, len(gains) * side) // size).clamp(max=len(gains) - 1)
        each = [filter_bands(copy.float(), torch.tensor(gains), bands).round().clamp(0, 255).byte() for copy in copies]
        return torch.stack(each).numpy()

    return replace(views, read=read)


def _sketches(pictures: Any) -> np.ndarray:
    """Rows whose products are correlations."""
    small = [Image.fromarray(picture).resize((SKETCH, SKETCH), Image.Resampling.BILINEAR) for picture in pictures]
    rows = np.array(small, np.float32).reshape(len(small), -1)
    rows -= rows.mean(1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)


def among(paths: Sequence[str], pictures: Any) -> np.ndarray:
    """Whether each file shows one of the pictures (rows, height, width, 3), even resized, padded or saved again."""
    known = np.vstack([_sketches(pictures[start : start + BLOCK]) for start in range(0, pictures.shape[0], BLOCK)])

    def found(start: int) -> np.ndarray:
        squares = (load_picture(path, LOADED, fit) for path in paths[start : start + BLOCK] for fit in ("crop", "pad"))
        return (_sketches(squares) @ known.T).reshape(-1, 2 * len(known)).max(1) >= SAME

    blocks = []
    with progress("comparing pictures", len(paths), "picture") as bar:
        for block in threaded(found, range(0, len(paths), BLOCK)):
            blocks.append(block)
            bar.update(len(block))
    return np.concatenate(blocks)
