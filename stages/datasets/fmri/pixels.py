"""Pictures, however they were stored, as upright (height, width, 3) bytes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from stages.datasets.depth import DARKEST, OVERSHOOT
from stages.datasets.fmri.containers import HARMLESS, Variable
from stages.datasets.fmri.study import reading
from stages.datasets.pictures import BACKDROP, load_picture, open_picture
from stages.errors import CaiaError

MOST_SIDE = 4096
FILE_SIDE = 512  # the most at which picture files are read
SAMPLE = 64
CHANNELS = (1, 3, 4)


def _spread(count: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, SAMPLE, dtype=int).tolist()))


def _unflattened(values: int, size: Sequence[int], variable: Variable) -> tuple[int, int, int]:
    for channels in (1, 3):
        height, width = (size[0], size[-1]) if size else (math.isqrt(values // channels),) * 2
        if height * width * channels == values:
            return height, width, channels
    wanted = f"of {size[0]} x {size[-1]} pixels" if size else "that is square"
    raise CaiaError(
        f"{variable} has {values:,} values a picture, which fit no grey or RGB picture {wanted}. "
        "Give --picture-shape HEIGHT WIDTH, or name the pictures with --picture-keys."
    )


class PictureArray:
    """Reads one picture at a time, so a 38 GB file needs no more memory than a small one."""

    def __init__(self, variable: Variable, rows_last: bool = False, size: Sequence[int] = (), order: str = "auto"):
        self._variable, self._rows_last = variable, rows_last
        count, *shape = (variable.shape[-1], *variable.shape[:-1]) if rows_last else variable.shape
        self.order = (
            "" if len(shape) > 1 else order if order != "auto" else "columns" if variable.from_matlab else "rows"
        )
        self._planes = len(shape) == 3 and shape[2] not in CHANNELS
        if self.order:
            shape = list(_unflattened(shape[0], size, variable))
        self._shape = (*shape[1:], shape[0]) if self._planes else (*shape, 1) if len(shape) == 2 else tuple(shape)
        sides = self._shape[:2]
        if len(self._shape) != 3 or self._shape[2] not in CHANNELS or not 2 <= min(sides) <= max(sides) <= MOST_SIDE:
            raise CaiaError(
                f"{variable} has the shape {variable.shape}. Pictures must be grey, RGB or RGBA, with 2 to "
                f"{MOST_SIDE:,} pixels a side. Store them as (pictures, height, width, 3), or see --picture-keys."
            )
        self._array = variable.open()
        if variable.nbytes <= HARMLESS:  # a compressed file may be slow to read row by row
            with reading(variable.path):
                self._array = self._array[...,]
        self._white = self._judge_white(count)

    def _judge_white(self, count: int) -> int:
        sample = (self._stored(number) for number in _spread(count))
        with np.errstate(invalid="ignore", over="ignore"):
            lows, highs, means, sizes = np.array(
                [(each.min(), each.max(), each.mean(), np.abs(each).mean()) for each in sample], float
            ).T
            white, centred = 1 if highs.max() <= 1 + OVERSHOOT else 255, means.sum() < sizes.sum() / 3
        if centred or 0 < highs.max() < DARKEST * white:
            raise CaiaError(
                f"{self._variable} has values from about {lows.min():.3g} to {highs.max():.3g}, which would come out "
                "nearly black. Scale all pictures to 0..1 or to 0..255, undoing any normalising or z-scoring, or "
                "name the right array with --picture-keys."
            )
        return white

    def _stored(self, number: int) -> np.ndarray:
        with reading(self._variable.path):
            return self._array[..., number] if self._rows_last else self._array[number, ...]

    def _as_bytes(self, values: np.ndarray, number: int) -> np.ndarray:
        if values.dtype == np.uint8 and self._white == 255:
            return values
        low, high = float(values.min()), float(values.max())
        if not -OVERSHOOT * self._white <= low <= high <= (1 + OVERSHOOT) * self._white:
            raise CaiaError(
                f"Picture {number + 1} of {self._variable} has values from {low:g} to {high:g}. "
                "Scale all pictures to 0..1 or to 0..255, or name the right array with --picture-keys."
            )
        scaled = np.multiply(values, 255 / self._white, dtype=np.float32)
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)

    def __call__(self, number: int) -> np.ndarray:
        values, (height, width, channels) = self._as_bytes(self._stored(number), number), self._shape
        if self._planes or self.order == "planes":
            values = np.moveaxis(values.reshape(channels, height, width), 0, -1)
        values = values.reshape(self._shape, order="F" if self.order == "columns" else "C")
        if channels == 4:
            backdrop = Image.new("RGBA", (width, height), BACKDROP)
            values = np.asarray(Image.alpha_composite(backdrop, Image.fromarray(values)))[..., :3]
        return np.ascontiguousarray(np.broadcast_to(values, (height, width, 3)))


class PictureFiles:
    """Squares of the files' usual size."""

    def __init__(self, paths: Sequence[str | Path], fit: str = "crop") -> None:
        self._paths, self._fit = paths, fit
        sides = [min(open_picture(paths[number]).size) for number in _spread(len(paths))]
        self._side = min(FILE_SIDE, sorted(sides)[len(sides) // 2])

    def __call__(self, number: int) -> np.ndarray:
        return load_picture(self._paths[number], self._side, self._fit)
