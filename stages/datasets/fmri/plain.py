"""A user's own arrays of responses and pictures."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from stages.datasets.catalogue import is_picture
from stages.datasets.fmri.containers import Variable, variables_in
from stages.datasets.fmri.pixels import PictureArray, PictureFiles
from stages.datasets.fmri.roles import Folder, Held, assign
from stages.datasets.fmri.study import UNSPLIT, Part, Study
from stages.errors import CaiaError


def _as_people_count(path: Path) -> list[str | int]:
    """2.png comes before 10.png."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path.name.lower())]


def _contents(files: Mapping[str, Path]) -> dict[str, Held]:
    held: dict[str, Held] = {}
    folders: dict[str, list[Path]] = {}
    for name, path in files.items():
        if is_picture(path.name):
            folders.setdefault(str(PurePosixPath(name).parent), []).append(path)
            continue
        for variable in variables_in(path):
            if sum(length != 1 for length in variable.shape) > 1:  # not labels or row numbers
                whole = f"{name.rpartition('.')[0]}/{variable.key}".rstrip("/")
                held[variable.key if variable.key and len(files) == 1 else whole] = variable
    return held | {
        name: Folder(paths[0].parent, sorted(paths, key=_as_people_count)) for name, paths in folders.items()
    }


def rows_last(responses: Variable, pictures: Held) -> tuple[bool, bool]:
    """Whether each has its rows along the last axis, as is usual only in MATLAB."""
    its, others = (
        [0, -1] if isinstance(item, Variable) and item.from_matlab else [0] for item in (responses, pictures)
    )
    others = [axis for axis in others if axis == 0 or len(pictures.shape) < 4 or pictures.shape[2] <= 4]
    for own, other in ((own, other) for own in its for other in others):
        if responses.shape[own] == pictures.shape[other]:
            return own == -1, other == -1
    hint = " The responses may need transposing." if responses.shape[-1] == pictures.shape[0] else ""
    raise CaiaError(
        f"{responses} has {responses.shape[0]:,} rows, but {pictures} has {pictures.shape[0]:,} pictures. "
        f"Each row needs its picture. Check that both come from the same subject and split.{hint}"
    )


def numbered_part(split: str, responses: np.ndarray, picture: PictureArray, captions: np.ndarray | None = None) -> Part:
    """Of pictures that have no names."""
    numbers, prefix = np.arange(len(responses)), "row" if split == UNSPLIT else split
    return Part(responses, np.array([f"{prefix}-{number + 1:05d}" for number in numbers]), numbers, picture, captions)


def read_plain(
    files: Mapping[str, Path], place: Path, keys: Mapping[str, Sequence[str]], size: Sequence[int], order: str
) -> Study:
    if not (held := _contents(files)):
        raise CaiaError(
            f"{place} holds no table of numbers. Dictionaries, objects, structs and cells are not read: save plain "
            "arrays, as numpy.savez(FILE, responses=..., pictures=...) does."
        )
    roles, parts, facts = assign(held, keys, place), {}, {}
    for split, name in roles["responses"].items():
        responses, pictures = held[name], held[roles["pictures"][split]]
        if isinstance(responses, Folder):
            raise CaiaError(f"{responses} holds pictures, not responses. Check --response-keys.")
        responses_last, pictures_last = rows_last(responses, pictures)
        table = responses.as_rows(responses_last)
        if isinstance(pictures, Folder):
            names = np.array([f"{pictures.path.name}/{path.name}" for path in pictures.files])
            parts[split] = Part(table, names, np.arange(len(table)), PictureFiles(pictures.files))
        else:
            array = PictureArray(pictures, pictures_last, size, order)
            parts[split], facts = numbered_part(split, table, array), {"order": array.order} if array.order else {}
    return Study(parts, facts | {"arrays": roles})
