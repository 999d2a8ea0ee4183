"""Content hashes of files, remembered so that an unchanged file is read only once."""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from stages.parallel import progress, threaded
from stages.workspace.checksums import keep_json, kept_json

# A file changed this recently could change again without its timestamps moving (FAT ticks every 2 s).
SETTLE_NS = 2_000_000_000
WORTH_A_THREAD = 1 << 20  # bytes a file


def digest_of_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _stamp(stat: os.stat_result) -> list[int]:
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]


class Digests:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._known: dict[str, list[Any]] = kept_json(cache) or {}
        self._changed = False

    def of(self, files: Mapping[str, str | Path], reread: float = 0) -> dict[str, str]:
        """The digest of each named file. If together they have under `reread` bytes, even unchanged ones are read."""
        stats = {name: os.stat(path) for name, path in files.items()}
        anyway = sum(stat.st_size for stat in stats.values()) < reread
        digests, unread = {}, {}
        for name, stat in stats.items():
            stamp, digests[name] = self._known.get(str(files[name]), (None, ""))
            if anyway or stamp != _stamp(stat):
                unread[name] = stat

        def read(name: str) -> tuple[bool, str]:
            return time.time_ns() - unread[name].st_ctime_ns > SETTLE_NS, digest_of_file(files[name])

        if unread:
            total = sum(stat.st_size for stat in unread.values())
            results = threaded(read, unread) if total > WORTH_A_THREAD * len(unread) else map(read, unread)
            with progress("checking files", total, "B") as bar:
                for (name, stat), (settled, digests[name]) in zip(unread.items(), results, strict=True):
                    if settled or anyway:
                        self.remember(files[name], digests[name], stat)
                    bar.update(stat.st_size)
        return digests

    def remember(self, path: str | Path, digest: str, stat: os.stat_result) -> None:
        if self._known.get(str(path)) != (entry := [_stamp(stat), digest]):
            self._known[str(path)], self._changed = entry, True

    @property
    def paths(self) -> list[str]:
        return list(self._known)

    def forget_deleted(self) -> None:
        self._known = {path: entry for path, entry in self._known.items() if os.path.exists(path)}
        self._changed = True

    def save(self) -> None:
        if self._changed and self.cache.parent.exists():
            with suppress(OSError):  # a workspace that is read-only works without it
                keep_json(self.cache, self._known)
                self._changed = False
