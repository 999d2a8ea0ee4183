"""Finds the picture file that a table's cell names."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from stages.datasets.folders import walk
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError, a_few

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif")

Found = dict[str, tuple[str, str]]  # the image id and the path of each name that has a file


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES) and not name.startswith(".")


def file_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def name_without_number(name: str) -> str:
    """'dog' for 'dog_01b.jpg' and 'dog7.png', but 'bat2' for 'bat2_01b.jpg'. THINGS names its files so."""
    stem = file_name(name).rpartition(".")[0].lower()
    return re.sub(r"[\s_-]+\(?\d+[a-z]?\)?$|(?<=[^\W\d_])\d+$", "", stem) or stem


def _spelt(name: str) -> str:
    """The same in every locale. An archive from Windows may have left its names in that system's encoding."""
    try:
        return os.fsencode(name).decode()
    except UnicodeDecodeError:
        return os.fsencode(name).decode("cp1252", "backslashreplace")


def _pictures_under(root: Path, enter: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    for folder, _, names in walk(root, enter):
        inside, whole = "".join(f"{part}/" for part in folder.relative_to(root).parts), str(folder)
        yield from ((_spelt(inside + name), f"{whole}/{name}") for name in names if is_picture(name))


def _parts(name: str) -> tuple[str, ...]:
    """macOS stores accents apart from their letters, and Windows ignores letter case."""
    spelt = unicodedata.normalize("NFC", name).lower().replace("\\", "/")
    spelt = re.sub(r"^(\d+)[.,]0+$", r"\1", spelt)  # a number that a spreadsheet has made 24812.0
    return tuple(part for part in spelt.split("/") if part not in ("", ".", ".."))


class Catalogue:
    """A lab's pictures. An image id is the path inside their folder."""

    def __init__(self, root: Path) -> None:
        self.place = str(root)
        self.paths = dict(_pictures_under(root, lambda _: True))
        if not self.paths:
            raise AbsentError(f"Found no pictures in {root}. Pass their folder with --images.")
        self._ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for image in self.paths:
            *folders, name = _parts(image)
            stem = name.rpartition(".")[0]
            for spelling in {name, stem, stem.lstrip("0") if stem.isdecimal() and int(stem) else stem}:
                for start in range(len(folders) + 1):
                    self._ending[*folders[start:], spelling].append(image)

    def _closest(self, name: str) -> tuple[list[str], tuple[tuple[str, ...], tuple[str, ...]]]:
        """The pictures whose path ends most like the name, and the folders of each that then differ."""
        parts = _parts(name)
        for start in range(len(parts)):
            if images := self._ending.get(parts[start:]):
                shared = len(parts) - start
                if len(images) > 1:
                    images = [image for image in images if image.count("/") + 1 == shared] or images
                return images, (parts[:start], _parts(images[0])[:-shared])
        return [], ((), ())

    def find(self, names: Iterable[str]) -> Found:
        closest = {name: self._closest(name) for name in names}
        differences = Counter(folders for images, folders in closest.values() if len(images) == 1)
        found = {}
        for name, (images, folders) in closest.items():
            # A renamed parent folder differs for many names. 'dog/1.jpg' alone must not become 'cat/1.jpg'.
            renamed = 2 * differences[folders] > len(closest) or not all(folders)
            if len(images) > 1 and not folders[0]:
                raise CaiaError(
                    f"'{name}' may be {a_few(images)} in {self.place}. "
                    "Give its folder and ending in the table, or pass a narrower folder with --images."
                )
            if len(images) == 1 and renamed:
                found[name] = images[0], self.paths[images[0]]
        return found


class ThingsCatalogue:
    """THINGS pictures, whose file names are unique. An image id is 'concept/file name' in every layout."""

    def __init__(self, roots: list[Path], download: str) -> None:
        self.place = " or ".join(map(str, roots))
        listed = (entry for root in roots for entry in _pictures_under(root, lambda name: not name.startswith("sub-")))
        # UBP ships resized copies beside the originals. The originals are the same in every release.
        worst_first = sorted(listed, key=lambda entry: "resize" in entry[0].partition("/")[0].lower())[::-1]
        self._paths = {file_name(image).lower(): path for image, path in worst_first}
        if not self._paths:
            raise AbsentError(
                f"Found no THINGS pictures in {self.place}. Pass their folder with --images, or run: {download}"
            )

    def find(self, names: Iterable[str]) -> Found:
        files = ((name, file_name(name).lower()) for name in names)
        return {
            name: (f"{name_without_number(file)}/{file}", self._paths[file])
            for name, file in files
            if file in self._paths
        }
