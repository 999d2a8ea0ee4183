"""Where an artifact's source files lay. It is kept in the artifact's folder, but outside its key and its manifest."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stages.workspace.checksums import digest_of_value, keep_json, kept_json
from stages.workspace.digests import Digests
from stages.workspace.files import portable

ORIGINS = "origins"  # a file for each place, since data move, and two studies may share their pictures


@dataclass(frozen=True)
class Origin:
    place: Mapping[str, Any]  # the settings that name the folders
    files: Callable[[], Iterable[str | Path]]  # none if they are gone


@dataclass(frozen=True)
class Recorded:
    place: dict[str, Any]
    files: list[str]
    content: str

    def is_intact(self, digests: Digests) -> bool:
        """Whether every file is still there, and holds what it held."""
        try:
            return _content(self.files, digests) == self.content
        except OSError:
            return False


def _content(files: Iterable[str], digests: Digests) -> str:
    return digest_of_value(sorted(digests.of({file: file for file in files}).values()))


def record_origin(artifact: Path, origin: Origin, home: Path, digests: Digests) -> None:
    path = artifact / ORIGINS / f"{digest_of_value(origin.place)}.json"
    if kept_json(path) or not (files := sorted(set(map(str, origin.files())))):
        return
    names = defaultdict(list)
    for folder, name in map(os.path.split, files):
        names[folder].append(name)
    listed = {portable(Path(folder), home): inside for folder, inside in names.items()}
    with suppress(OSError):  # a workspace that is read-only works without it
        keep_json(path, {"place": origin.place, "files": listed, "content": _content(files, digests)})


def read_origins(artifact: Path, home: Path) -> list[Recorded]:
    """Artifacts of the first release have none, until a command meets them with their sources."""
    found = []
    for stored in filter(None, map(kept_json, sorted(artifact.glob(f"{ORIGINS}/*.json")))):
        folders = ((str(home / folder), names) for folder, names in stored["files"].items())
        files = [os.path.join(folder, name) for folder, names in folders for name in names]
        found.append(Recorded(stored["place"], files, stored["content"]))
    return found
