"""The file that labels a folder's data as simulated."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from stages.workspace.files import read_json

SIMULATED_MARK = "SIMULATED.json"
MARK_LEVELS = 5  # the simulator's mark lies at most this many folders above a recording


def read_mark(mark: Path) -> dict[str, Any]:
    """Its content, or nothing if it is unreadable. The mark counts either way."""
    try:
        return dict(read_json(mark))
    except (ValueError, TypeError):
        return {}


def simulated_files(mark: Path) -> dict[str, str]:
    """The digests of the test pictures and recordings that the simulator wrote."""
    return read_mark(mark).get("files", {})


def is_simulated(folder: Path, digest_of: Callable[[Path], str]) -> bool:
    """Whether the simulator's mark is near, and real data have not since replaced every file that it wrote."""
    for mark in (above / SIMULATED_MARK for above in [folder, *folder.parents][:MARK_LEVELS]):
        if mark.exists():
            written = {mark.parent / name: digest for name, digest in simulated_files(mark).items()}
            if not written or any(path.is_file() and digest_of(path) == digest for path, digest in written.items()):
                return True
    return False
