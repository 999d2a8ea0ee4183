"""Small files that are never seen half-written."""

import json
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 2)  # seconds


def portable(path: Path, home: Path) -> str:
    """Paths near home are relative, so a project folder can move as a whole."""
    return path.relative_to(home).as_posix() if path.is_relative_to(home) else str(path)


def move(source: Path, target: Path) -> None:
    """Windows refuses for as long as another command, or a virus scanner, has either of them open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def write_atomically(path: Path, content: bytes) -> None:
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        aside.write_bytes(content)
        move(aside, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # name the user's file, not ours
    finally:
        aside.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_atomically(path, json.dumps(value, indent=indent, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
