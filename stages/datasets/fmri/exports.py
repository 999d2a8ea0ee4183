"""Marks the folders of pictures that caia writes, so that they never pass for a user's data."""

import json
from collections.abc import Mapping
from pathlib import Path

from stages.workspace.files import write_json

MARK = ".caia-exports.json"  # beside the folders, so that they hold nothing but pictures


def exports_in(folder: Path) -> dict[str, str]:
    """The subfolders that caia wrote, each with what it was made from."""
    try:
        return dict(json.loads((folder / MARK).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def mark_exports(folder: Path, origins: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / MARK, exports_in(folder) | dict(origins))
