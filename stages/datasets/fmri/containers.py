"""Lists the numeric arrays in a NumPy, MATLAB or HDF5 file without reading their values."""

import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.fmri.matlab import require_real_numbers
from stages.datasets.fmri.study import check_size, from_extra, reading
from stages.datasets.stored import StoredArray
from stages.errors import CaiaError

MOST_UNPACKED = 4_000_000_000  # bytes of one array in a format that cannot be read in parts
HARMLESS, MOST_PACKING = 256_000_000, 500  # a larger array may be at most this many times its file's size
BLOCK_VALUES = 4_000_000
NUMBERS = "biuf"
MATLAB_TYPES = {"logical": "u1", "single": "f4", "double": "f8"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Variable:
    path: Path
    key: str  # empty in a .npy file
    shape: tuple[int, ...]
    itemsize: int
    _open: Callable[[], Any]
    in_parts: bool = True

    def __str__(self) -> str:
        return f"'{self.key}' in {self.path}" if self.key else str(self.path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def from_matlab(self) -> bool:
        return self.path.suffix.lower() == ".mat"

    def open(self) -> Any:
        """Something to index with a tuple of numbers and slices."""
        limit = max(HARMLESS, MOST_PACKING * self.path.stat().st_size)
        if self.nbytes > (limit := limit if self.in_parts else min(limit, MOST_UNPACKED)):
            raise CaiaError(
                f"{self} unpacks to {self.nbytes / 1e9:,.1f} GB, and the limit for that file is {limit / 1e9:.1f} GB. "
                "If that size is right, save the array as a .npy file, which is read in parts."
            )
        with reading(self.path):
            array = self._open()
        if array.dtype.kind not in NUMBERS:
            raise CaiaError(f"{self} holds {array.dtype} values. Save it as real numbers.")
        return array

    def reshaped(self, shape: tuple[int, ...]) -> "Variable":
        return replace(self, shape=shape, _open=lambda: np.reshape(self.open()[...,], shape))

    def as_rows(self, rows_last: bool = False) -> np.ndarray:
        """(rows, everything else) in float32."""
        rows = self.shape[-1 if rows_last else 0]
        check_size(rows, features := math.prod(self.shape) // max(1, rows), self)
        array, table, step = self.open(), np.empty((rows, features), np.float32), max(1, BLOCK_VALUES // features)
        with reading(self.path), np.errstate(over="ignore"):
            for block in (slice(start, start + step) for start in range(0, rows, step)):
                values = np.moveaxis(array[..., block], -1, 0) if rows_last else array[block, ...]
                table[block] = values.reshape(-1, features)
        return table


class _Reversed:
    """MATLAB writes HDF5 with its axes in the opposite order."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.dtype = dataset, dataset.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        return self._dataset[index[::-1]].T


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)


def _npy(path: Path) -> Iterator[Variable]:
    with path.open("rb") as file:
        (shape, fortran, dtype), offset = _npy_header(file), file.tell()
    if dtype.kind in NUMBERS:
        stored = partial(StoredArray.at, path, offset, dtype, shape, "F" if fortran else "C")
        yield Variable(path, "", shape, dtype.itemsize, stored)


def _npz(path: Path) -> Iterator[Variable]:
    def load(name: str) -> np.ndarray:
        with np.load(path) as archive:
            return archive[name]

    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            if dtype.kind in NUMBERS:
                yield Variable(path, name.removesuffix(".npy"), shape, dtype.itemsize, partial(load, name), False)


def _hdf5(path: Path, matlab: bool = False) -> Iterator[Variable]:
    h5py, names = from_extra("h5py", path), list[str]()

    def load(name: str) -> Any:
        dataset = h5py.File(path, locking=False)[name]  # the file closes when the dataset is dropped
        return _Reversed(dataset) if matlab else dataset

    with h5py.File(path, locking=False) as file:
        file.visit(names.append)
        for name in (name for name in names if not name.startswith("#")):  # MATLAB's cells
            item = file[name]
            # Values kept in other files would escape the artifact's key.
            if isinstance(item, h5py.Dataset) and item.shape and not item.external and not item.is_virtual:
                shape = item.shape[::-1] if matlab else item.shape
                if item.dtype.kind in NUMBERS and item.attrs.get("MATLAB_class") != b"char":
                    yield Variable(path, name, shape, item.dtype.itemsize, partial(load, name))


def _mat(path: Path) -> Iterator[Variable]:
    from scipy.io import loadmat, matlab, whosmat

    def load(name: str) -> np.ndarray:
        if version == 1:
            require_real_numbers(path, name)
        return loadmat(path, variable_names=[name])[name]

    if (version := matlab.matfile_version(path)[0]) == 2:
        yield from _hdf5(path, matlab=True)
        return
    for name, shape, kind in whosmat(path):
        if kind in MATLAB_TYPES:
            yield Variable(path, name, shape, np.dtype(MATLAB_TYPES[kind]).itemsize, partial(load, name), False)


LISTERS: dict[str, Callable[[Path], Iterator[Variable]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mat": _mat,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
}


def variables_in(path: Path) -> list[Variable]:
    with reading(path):
        return list(LISTERS[path.suffix.lower()](path))


def variable(path: Path, key: str = "", dimensions: int = 2) -> Variable:
    """One that a published layout must have."""
    for found in variables_in(path):
        if found.key == key and len(found.shape) == dimensions:
            return found
    name = f" called '{key}'" if key else ""
    raise CaiaError(f"{path} holds no array of numbers{name} with {dimensions} axes. Download or make it again.")
