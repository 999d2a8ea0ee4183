"""Searches a user's data folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

MAX_DEPTH = 5


def walk(root: Path, enter: Callable[[str], bool]) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder with its subfolders and files, without what macOS and editors leave behind."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        deep = len(Path(folder).relative_to(root).parts) >= MAX_DEPTH
        subfolders[:] = [] if deep else [name for name in visible if enter(name)]
        yield Path(folder), visible, sorted(name for name in files if not name.startswith("."))
