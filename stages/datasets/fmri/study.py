"""What every reader yields."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from stages.datasets.folders import require_downloaded
from stages.errors import CaiaError

UNSPLIT = "all"
MOST_ROWS = 1_000_000
MOST_RESPONSE_VALUES = 1_000_000_000


@dataclass(frozen=True)
class Part:
    responses: np.ndarray  # (rows, features) float32, in the source's units
    images: np.ndarray  # the id of each row's picture
    numbers: np.ndarray  # what to pass to `picture` for each row
    picture: Callable[[int], np.ndarray]  # (height, width, 3) bytes
    captions: np.ndarray | None = None

    def only(self, rows: np.ndarray | slice) -> Self:
        captions = None if self.captions is None else self.captions[rows]
        return type(self)(self.responses[rows], self.images[rows], self.numbers[rows], self.picture, captions)


@dataclass(frozen=True)
class Study:
    parts: dict[str, Part]  # 'train' and 'test', or UNSPLIT
    facts: dict[str, Any] = field(default_factory=dict)  # recorded with every result
    cautions: list[str] = field(default_factory=list)
    scale: float = 1.0


def check_size(rows: int, features: int, where: object) -> None:
    if not 0 < rows <= MOST_ROWS or not 0 < rows * features <= MOST_RESPONSE_VALUES:
        raise CaiaError(
            f"{where} has {rows:,} rows of {features:,} values, and caia takes 1 to {MOST_ROWS:,} rows and "
            f"{MOST_RESPONSE_VALUES:,} values in all. Check the file, or keep only the voxels of visual cortex."
        )


def from_extra(module: str, needed_by: str | Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise CaiaError(
            f'{needed_by} needs {module.partition(".")[0]}. Install it with: pip install ".[reconstruct]"'
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library fails in its own way on a damaged file."""
    try:
        yield
    except CaiaError:
        raise
    except MemoryError:
        raise CaiaError(f"{path} is damaged, or needs more memory than is free. Check the file.") from None
    except Exception as error:
        require_downloaded([path])
        raise CaiaError(f"Cannot read {path}: {str(error).rstrip('.')}. Save, copy or download it again.") from None
