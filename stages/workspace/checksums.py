"""Files that carry a hash of their own content, so that damage shows even where they still parse."""

import json
import os
import re
from pathlib import Path
from typing import Any

import xxhash

from stages.workspace.files import write_atomically

CHECKSUM = "checksum"
OPENING = len('["",') + 32


def digest_of_value(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def sealed(fields: dict[str, Any]) -> dict[str, Any]:
    """For JSON that people and other programs read. Spacing and the order of fields do not count."""
    rest = json.loads(json.dumps({name: value for name, value in fields.items() if name != CHECKSUM}))
    return rest | {CHECKSUM: digest_of_value(rest)}


def is_sealed(stored: dict[str, Any]) -> bool:
    return stored.get(CHECKSUM) == digest_of_value({name: value for name, value in stored.items() if name != CHECKSUM})


def _wrapped(content: bytes) -> bytes:
    return b'["%s",%s]' % (xxhash.xxh3_128_hexdigest(content).encode(), content)  # JSON stays JSON


def keep(path: Path, content: bytes) -> None:
    """For what caia can work out again: caches, and a build's notes to its own rerun."""
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, _wrapped(content))


def kept(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return content if stored == _wrapped(content := stored[OPENING:-1]) else None


def is_foreign(path: Path) -> bool:
    """Whether something is there that does not even begin as a kept file does."""
    try:
        with path.open("rb") as file:
            return not re.fullmatch(rb'\["[0-9a-f]{32}",', file.read(OPENING))
    except OSError:
        return os.path.lexists(path)


def keep_json(path: Path, value: Any) -> None:
    keep(path, json.dumps(value).encode())


def kept_json(path: Path) -> Any:
    return json.loads(kept(path) or "null")
