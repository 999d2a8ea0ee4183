"""Answers that are slow to work out from the sources, kept under a hash of all that they depend on."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.workspace.checksums import digest_of_value, keep_json, kept_json


class Notes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[Path, Any] = {}

    def recall(self, question: object, work_out: Callable[[], Any]) -> Any:
        path = self._folder / f"{digest_of_value(question)}.json"
        if (answer := kept_json(path)) is not None:
            return answer
        if path not in self._unsaved:
            self._unsaved[path] = work_out()
        return self._unsaved[path]

    def save(self) -> None:
        with suppress(OSError):  # a workspace that is read-only, or not made yet, works without them
            for path, answer in list(self._unsaved.items()):
                keep_json(path, answer)
                del self._unsaved[path]
