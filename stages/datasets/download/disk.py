"""Checks on the user's disk, made before anything is written."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from tqdm import tqdm

from stages.errors import CaiaError
from stages.workspace.files import move


def nearest_existing(folder: Path) -> Path:
    return next(place for place in (folder, *folder.parents) if place.exists())


def require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(nearest_existing(folder)).free
    if needed > free:
        raise CaiaError(
            f"{folder} needs {tqdm.format_sizeof(needed, 'B')}, but its disk has {tqdm.format_sizeof(free, 'B')} free. "
            "Make room, ask for fewer subjects, or choose another disk with --source or --images."
        )


def is_in_place(path: Path, is_same: Callable[[Path], bool]) -> bool:
    """Whether the published file is there already. Anything else under its name is the user's, and an error."""
    if not os.path.lexists(path):
        return False
    if not is_same(path):
        raise CaiaError(
            f"{path} differs from the published file, and caia will not overwrite it. "
            "Move or delete it and run the command again, or choose another folder with --source or --images."
        )
    return True


def move_in(entries: Iterable[Path], folder: Path) -> None:
    """A folder that is new arrives whole, in one rename."""
    for entry in entries:
        target = folder / entry.name
        if entry.is_dir() and target.is_dir():
            move_in(list(entry.iterdir()), target)
        else:
            move(entry, target)
