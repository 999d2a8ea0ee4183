"""Arrays that are written a block of rows at a time, so that a rerun skips the blocks that are stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stages.workspace.arrays import GROUP, Layout, create_array, open_array
from stages.workspace.resuming import read_receipt, write_receipt


class Blocks:
    def __init__(self, out: Path, rows: int, layouts: Mapping[str, Layout], block: int, recipe: Any = None) -> None:
        """What was stored under another `recipe` is dropped."""
        self._out, self._block, self._name = out, block, next(iter(layouts))
        if read_receipt(out, self._name) != {"recipe": recipe}:
            for name, layout in layouts.items():
                create_array(out, name, rows, layout, block)
            headers = [f"{GROUP}/{name}/{file}" for name in layouts for file in (".zarray", ".zattrs")]
            write_receipt(out, self._name, headers, {"recipe": recipe})
        self._arrays = {name: open_array(out, name, writable=True) for name in layouts}

    def stored(self, start: int) -> dict[str, Any] | None:
        """The note that the block was written with, or None if it must be written."""
        return read_receipt(self._out, f"{self._name}-{start}")

    def write(self, start: int, rows: Mapping[str, np.ndarray], **note: Any) -> None:
        for name, array in self._arrays.items():
            array[start : start + len(rows[name])] = rows[name]
        number = start // self._block
        chunks = [f"{GROUP}/{name}/{number}{'.0' * (array.ndim - 1)}" for name, array in self._arrays.items()]
        write_receipt(self._out, f"{self._name}-{start}", chunks, note)
