"""What the pickled releases of THINGS share: checked access to a file's fields, and the choice between releases."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.pickles import read_dictionary
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import StoredArray
from stages.errors import CaiaError, a_few


class Dictionary:
    def __init__(self, path: Path, dataset: str) -> None:
        self.path, self._dataset, self._content = path, dataset, read_dictionary(path)

    def __contains__(self, key: str) -> bool:
        return key in self._content

    def unexpected(self, problem: str) -> CaiaError:
        return CaiaError(
            f"{self.path} is not a {self._dataset} file that caia knows: {problem}. "
            "Check --source, or download it again."
        )

    def field(self, key: str) -> Any:
        if key not in self._content:
            raise self.unexpected(f"it has no '{key}', only {list(self._content)[:8]}")
        return self._content[key]

    def array(self, key: str, kinds: str, dimensions: int) -> StoredArray:
        array = self.field(key)
        if not isinstance(array, StoredArray) or array.dtype.kind not in kinds or len(array.shape) != dimensions:
            raise self.unexpected(f"'{key}' is not an array of the usual type with {dimensions} axes")
        if 0 in array.shape:
            raise self.unexpected(f"'{key}' is empty")
        return array

    def names(self, key: str) -> list[str]:
        stored = self.field(key)
        is_list = isinstance(stored, list | tuple) or (isinstance(stored, StoredArray) and stored.shape)
        return [str(name) for name in stored[:]] if is_list else []


def rate_of(times: np.ndarray) -> float:
    return round(float((len(times) - 1) / (times[-1] - times[0])), 3)


def choose_release(present: Collection[str], settings: SourceSettings, subject: str) -> str:
    releases, wanted, root = sorted(present), settings.release, settings.folder
    if wanted and wanted not in releases:
        raise CaiaError(f"{root} has {subject} as {a_few(releases, 5)}, not as {wanted}. Change --release.")
    if not wanted and len(releases) > 1:
        raise CaiaError(f"{root} has {subject} as {' and as '.join(releases)}. Choose one with --release.")
    return wanted or releases[0]
