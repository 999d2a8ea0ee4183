"""Searches a user's data folder."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from stages.errors import CaiaError

MAX_DEPTH = 5
POINTER_BYTES = 1024


def walk(root: Path, enter: Callable[[str], bool]) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder with its subfolders and files, without workspaces and what macOS and editors leave behind."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        if "choices.json" in files:
            visible = [name for name in visible if name not in ("artifacts", "exports", "locks", "notes")]
        deep = len(Path(folder).relative_to(root).parts) >= MAX_DEPTH
        subfolders[:] = [] if deep else [name for name in visible if enter(name)]
        yield Path(folder), visible, sorted(name for name in files if not name.startswith((".", "~$")))


def number_in(folder: Path, prefix: str) -> int | None:
    """The number of the 'sub-03' or 'ses-01' that this folder is, or sits directly in."""
    matches = (re.match(rf"{prefix}[-_]?(\d+)", part, re.IGNORECASE) for part in (folder.name, folder.parent.name))
    return next((int(match[1]) for match in matches if match), None)


def is_placeholder(path: Path) -> bool:
    """Whether a plain git clone left a link, or a note of where the file is kept, in its place."""
    if not path.exists():
        return path.is_symlink()
    small = path.is_file() and path.stat().st_size < POINTER_BYTES
    return small and bool(re.match(rb"\S*annex/objects/|version https://git-lfs", path.read_bytes()))


def require_downloaded(paths: Iterable[Path]) -> None:
    for path in paths:
        if is_placeholder(path):
            raise CaiaError(
                f"{path} is not downloaded: it is only a git-annex link or pointer to the file. "
                "Fetch it with 'datalad get', 'git annex get' or 'git lfs pull'."
            )
