"""Answers that are slow to work out from the sources, kept under a hash of all that they depend on."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.workspace.digests import digest_of_value
from stages.workspace.files import read_json, write_json


class Notes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[Path, Any] = {}

    def recall(self, question: object, work_out: Callable[[], Any]) -> Any:
        path = self._folder / f"{digest_of_value(question)}.json"
        with suppress(OSError, ValueError):
            return read_json(path)
        if path not in self._unsaved:
            self._unsaved[path] = work_out()
        return self._unsaved[path]

    def save(self) -> None:
        with suppress(OSError):  # a workspace that is read-only, or not made yet, works without them
            for path, answer in list(self._unsaved.items()):
                self._folder.mkdir(exist_ok=True)
                write_json(path, answer, indent=None)
                del self._unsaved[path]
