"""The file that labels a folder's data as simulated."""

from pathlib import Path
from typing import Any

from stages.workspace.files import read_json

SIMULATED_MARK = "SIMULATED.json"


def read_mark(mark: Path) -> dict[str, Any]:
    """Its content, or nothing if it is unreadable. The mark counts either way."""
    try:
        return dict(read_json(mark))
    except (ValueError, TypeError):
        return {}


def simulated_files(mark: Path) -> dict[str, str]:
    """The digests of the test pictures and recordings that the simulator wrote."""
    return read_mark(mark).get("files", {})
