"""An artifact's arrays: one Zarr group in format 2, which every Zarr reader opens."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.storage import LocalStore

from stages.errors import CaiaError

GROUP = "data.zarr"
CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Layout:
    """How one row of an array is stored. `smooth` rows are differenced first, which suits pictures."""

    shape: tuple[int, ...]
    dtype: Any
    smooth: bool = False


class _WholeStore(LocalStore):
    """Zarr reads a lost chunk as zeros, and a chunk can go after its artifact was checked. We write every one."""

    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        if (content := await super().get(key, *arguments, **options)) is None and key != ".zattrs":
            raise CaiaError(f"{self.root / key} was deleted while it was in use. Run the command again.")
        return content


def create_array(folder: Path, name: str, rows: int, layout: Layout, chunk_rows: int) -> zarr.Array:
    compressor = (
        numcodecs.Zstd(level=1)
        if layout.smooth
        else numcodecs.Blosc(cname="zstd", clevel=1, shuffle=numcodecs.Blosc.SHUFFLE)
    )
    # Not through the group, which would take a hard link. exFAT and many network shares have none.
    zarr.open_group(folder / GROUP, mode="a", zarr_format=2)
    return zarr.create_array(
        folder / GROUP / name,
        zarr_format=2,
        shape=(rows, *layout.shape),
        chunks=(chunk_rows, *layout.shape),
        dtype=layout.dtype,
        filters=[numcodecs.Delta(layout.dtype)] if layout.smooth else None,
        compressors=compressor,
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def write_arrays(folder: Path, **arrays: Any) -> None:
    """Lists, arrays, or anything with a shape and a type that can be sliced."""
    for name, values in arrays.items():
        array = values if hasattr(values, "shape") else np.asarray(values)
        rows = array.shape[0]
        chunk_rows = max(1, min(rows, CHUNK_BYTES // max(1, array[:1].nbytes)))
        stored = create_array(folder, name, rows, Layout(array.shape[1:], array.dtype), chunk_rows)
        for start in range(0, rows, chunk_rows):  # one chunk at a time bounds memory
            stored[start : start + chunk_rows] = array[start : start + chunk_rows]


def open_array(folder: Path, name: str, writable: bool = False) -> zarr.Array:
    if writable:
        return zarr.open_array(folder / GROUP / name, mode="r+", zarr_format=2).with_config(
            {"write_empty_chunks": True}
        )
    return zarr.open_array(_WholeStore(folder / GROUP / name, read_only=True), mode="r", zarr_format=2)


def read_array(folder: Path, name: str) -> np.ndarray:
    return np.asarray(open_array(folder, name)[:])


def read_rows(array: zarr.Array, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    rows = np.asarray(rows)
    if len(rows) and np.ptp(rows) < 2 * len(rows):  # Zarr copies a slice much faster than chosen rows
        return np.asarray(array[int(rows.min()) : int(rows.max()) + 1])[rows - rows.min()]
    return np.asarray(array.oindex[rows])


def row_numbers(folder: Path, name: str) -> dict[str, int]:
    """The row of each id in an array of ids."""
    return {row_id: row for row, row_id in enumerate(read_array(folder, name).tolist())}
