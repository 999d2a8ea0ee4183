"""The one guard in front of the files that commands write for the user."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import xxhash

from stages.errors import CaiaError
from stages.workspace.checksums import keep_json, kept_json
from stages.workspace.digests import digest_of_file
from stages.workspace.files import write_atomically
from stages.workspace.store import Workspace

LEDGER = ".caia-files.json"
OVERWRITE = "Choose another name, or add --overwrite."


class Written(NamedTuple):
    """What caia knows of a file that it wrote."""

    digests: list[str]  # the content before the last write counts too, in case that was interrupted
    model: str = ""  # whose export it is, if it is one


def _ledger(folder: Path) -> dict[str, Written]:
    return {name: Written(*entry) for name, entry in (kept_json(folder / LEDGER) or {}).items()}


def _own_digest(path: Path, written: Written | None) -> str | None:
    """Return the file's digest, if it is as caia left it. A link is always the user's."""
    if not written or path.is_symlink() or not path.is_file():
        return None
    return digest if (digest := digest_of_file(path)) in written.digests else None


def _identity(path: str | Path) -> tuple[int, int] | None:
    """Return what all names of a file share: links, and other letter case where that means the same file."""
    with suppress(OSError):
        found = os.stat(path)
        return found.st_dev, found.st_ino
    return None


def reached(folder: Path) -> Path:
    """Return where a folder will be once it is made. 'new/..' does not exist until then, but its files do."""
    return folder.resolve() if ".." in folder.parts and not folder.exists() else folder


class Outputs:
    """Replaces only what caia wrote and nobody has changed since, unless `overwrite` is set, and never an input.

    Each folder that is written to keeps a hidden list of those files, so they stay known wherever the folder goes.
    """

    def __init__(
        self, overwrite: bool = False, workspace: Path | None = None, inputs: Callable[[], Iterable[str | Path]] = tuple
    ) -> None:
        self.overwrite, self._workspace, self._inputs = overwrite, workspace, inputs

    def require_free(self, *paths: Path | None) -> None:
        """Check loose files, before the work starts."""
        given = [path for path in paths if path]
        places = [str(path.parent.resolve() / path.name).casefold() for path in given]
        for path, place in zip(given, places, strict=True):
            if places.count(place) > 1:
                raise CaiaError(f"Two of this command's results would both be written to {path}. Give each its name.")
            self.require_room(path.parent, [path.name])

    def require_room(
        self, folder: Path, names: Iterable[str], model: str = "", written: Mapping[str, Written] | None = None
    ) -> None:
        """Refuse if writing these files would lose something. `written` stands in for the folder's own list."""
        folder = reached(folder)
        paths = {name: folder / name for name in names}
        workspace = Workspace(self._workspace) if self._workspace else None
        for parent in {path.parent for path in paths.values()}:
            nearest = next(place for place in (parent, *parent.parents) if os.path.lexists(place))
            if not nearest.is_dir():
                raise CaiaError(f"{nearest} is not a folder, so nothing can be written in it. Choose another name.")
        if workspace and (kept := next(filter(workspace.keeps, paths.values()), None)):
            raise CaiaError(f"{kept} is part of the workspace's own records. Choose another name.")
        present = {name: path for name, path in paths.items() if os.path.lexists(path)}
        if not present:
            return
        written = _ledger(folder) if written is None else written
        foreign = [name for name, path in present.items() if not _own_digest(path, written.get(name))]
        read = set(map(_identity, chain(self._inputs(), workspace.source_files() if workspace and foreign else ())))
        for path in present.values():
            if _identity(path) in read - {None}:
                raise CaiaError(f"{path} is one of caia's inputs, and those are never replaced. Choose another name.")
            if path.exists() and not path.is_file():
                raise CaiaError(f"{path} is there already, and is not a plain file. Choose another name.")
        if self.overwrite:
            return
        for name, path in present.items():
            if name in foreign:
                why = "has changed since caia wrote it" if name in written else "is a file that caia did not write"
                raise CaiaError(f"{path} {why}. {OVERWRITE}")
            if written[name].model != model and written[name].model:
                raise CaiaError(f"{path} is the export of another model. {OVERWRITE}")

    def written_in(self, folder: Path, subfolder: str) -> list[str]:
        """Return the names that caia has written in a subfolder."""
        return [name for name in _ledger(folder) if name.startswith(f"{subfolder}/")]

    def write(self, folder: Path, files: Mapping[str, bytes], model: str = "", outdated: Iterable[str] = ()) -> None:
        """Write all of these files or, if one is refused, none. Those `outdated` are deleted if they are unchanged."""
        self.require_room(folder, files, model)
        folder.mkdir(parents=True, exist_ok=True)
        ledger = _ledger(folder)
        for name in set(outdated) - files.keys():
            if _own_digest(folder / name, ledger.pop(name, None)):
                (folder / name).unlink()
        for name, content in files.items():
            digests = {xxhash.xxh3_128_hexdigest(content), _own_digest(folder / name, ledger.get(name))}
            ledger[name] = Written(sorted(filter(None, digests)), model)
        keep_json(folder / LEDGER, ledger)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)
