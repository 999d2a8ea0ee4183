"""Arrays that are read from their files a part at a time."""

import math
import uuid
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal, Self

import numpy as np

from stages.errors import CaiaError

MOST_AXES = 32
MOST_IN_MEMORY = 1_200_000_000  # bytes


def open_npy(path: Path) -> np.memmap:
    """A plain array, mapped. A pickled one is refused."""
    try:
        with np.errstate(over="raise"):
            return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, TokenError, ArithmeticError, SyntaxError, TypeError, RecursionError):
        raise CaiaError(f"{path} is not a complete .npy array of numbers. Write it with numpy.save.") from None


@dataclass(frozen=True)
class Span:
    path: Path
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length


class StoredArray:
    """An array that stays in its file. Indexing copies just that part into memory."""

    def __init__(self) -> None:
        self.fill(b"", np.dtype("f8"), (0,), "C")

    @classmethod
    def at(cls, path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...], order: str = "C") -> Self:
        length = math.prod(shape) * dtype.itemsize
        if path.stat().st_size < offset + length:
            raise CaiaError(f"{path} ends too early, as an interrupted download does. Download or copy it again.")
        return cls().fill(Span(path, offset, length), dtype, shape, order)

    def fill(
        self, content: Any, dtype: np.dtype, shape: tuple[int, ...], order: str, axes: tuple[int, ...] | None = None
    ) -> Self:
        """`axes` reorders an array that was stored as it lay in memory."""
        if len(shape) > MOST_AXES:
            raise ValueError("an array is malformed")
        self._axes = tuple(range(len(shape))) if axes is None else tuple(axes)
        if sorted(self._axes) != list(range(len(shape))) or not all(type(length) is int for length in shape):
            raise ValueError("an array is malformed")
        if math.prod(length or 1 for length in shape) * (dtype.itemsize or 2**62) >= 2**62:
            raise ValueError(f"an array has the impossible shape {shape} of {dtype}")
        self._stored_shape, self._content = tuple(shape), content
        self._order: Literal["C", "F"] = "F" if order == "F" else "C"
        self.shape, self.dtype = tuple(shape[axis] for axis in self._axes), dtype
        items = math.prod(shape)
        if self.dtype.hasobject != isinstance(content, list) or min(shape, default=0) < 0:
            raise ValueError("an array is malformed")
        if len(content) != items * (1 if self.dtype.hasobject else self.dtype.itemsize):
            raise ValueError(f"an array's data do not fill its shape {self.shape}")
        return self

    def __getitem__(self, index: Any) -> np.ndarray:
        content, shape = self._content, self._stored_shape
        whole: np.ndarray
        if isinstance(content, Span):
            # Mapped anew each time, so that pages already used do not pile up in this process.
            whole = np.memmap(content.path, self.dtype, "r", content.offset, shape, self._order)
        elif isinstance(content, list):
            whole = np.fromiter(content, object).reshape(shape)
        else:
            whole = np.frombuffer(content, self.dtype).reshape(shape, order=self._order)
        part = np.asarray(whole.transpose(self._axes)[index])
        return part.copy() if np.may_share_memory(part, whole) else part


class ScratchArray(StoredArray):
    """One of our own, which can be written."""

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        np.memmap(self._content.path, self.dtype, "r+", shape=self.shape)[index] = values

    def first(self, rows: int) -> "ScratchArray":
        return self.at(self._content.path, 0, self.dtype, (rows, *self.shape[1:]))


Rows = np.ndarray | ScratchArray


def zeros(shape: tuple[int, ...], scratch: Path) -> Rows:
    """In float32, and in a file if they would take much memory."""
    if (length := 4 * math.prod(shape)) <= MOST_IN_MEMORY:
        return np.zeros(shape, np.float32)
    path = scratch / uuid.uuid4().hex
    with path.open("wb") as file:  # written out, because a full disk under a mapped hole would kill the process
        for start in range(0, length, 1 << 24):
            file.write(bytes(min(1 << 24, length - start)))
    return ScratchArray.at(path, 0, np.dtype(np.float32), shape)


def read_epochs_of(
    array: StoredArray | np.ndarray, numbers: np.ndarray, rows: np.ndarray, samples: slice
) -> np.ndarray:
    """(numbers, rows, samples) from a (..., rows, samples) array, counting epochs through its leading axes."""
    places = (axis[:, None] for axis in np.unravel_index(numbers, array.shape[:-2]))
    index: tuple[Any, ...] = (*places, rows, samples)
    return array[index]
