"""A user's own arrays of responses and pictures."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from stages.datasets.catalogue import is_picture
from stages.datasets.fmri.containers import Variable, variables_in
from stages.datasets.fmri.pixels import PictureArray, PictureFiles
from stages.datasets.fmri.roles import Folder, Held, assign, without_labels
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
            whole = f"{name.rpartition('.')[0]}/{variable.key}".rstrip("/")
            held[variable.key if variable.key and len(files) == 1 else whole] = variable
    return held | {
        name: Folder(paths[0].parent, sorted(paths, key=_as_people_count)) for name, paths in folders.items()
    }


def _axes(item: Held, rows_last: bool) -> tuple[int, tuple[int, ...]]:
    """The number of rows, and the shape of one."""
    return (item.shape[-1], item.shape[:-1]) if rows_last else (item.shape[0], item.shape[1:])


def _like(item: Held, train: Held, rows_last: bool) -> Held:
    """A single row has often lost its axis of length 1."""
    row = _axes(train, rows_last)[1]
    if isinstance(item, Folder) or not row or [n for n in item.shape if n != 1] != [n for n in row if n != 1]:
        return item
    return item.reshaped((*row, 1) if rows_last else (1, *row))


def _orientation(train: tuple[Held, Held], test: tuple[Held, Held]) -> tuple[bool, bool]:
    """Whether responses and pictures have their rows last, as is usual only in MATLAB. It holds for both splits."""
    responses, pictures = train
    its, others = ([False, True] if isinstance(item, Variable) and item.from_matlab else [False] for item in train)
    others = [last for last in others if not last or len(pictures.shape) < 4 or pictures.shape[2] <= 4]
    fitting = [(own, other) for own in its for other in others if _axes(responses, own)[0] == _axes(pictures, other)[0]]

    def misfits(lasts: tuple[bool, bool]) -> int:
        return sum(
            _axes(_like(item, model, last), last)[1] != _axes(model, last)[1]
            for item, model, last in zip(test, train, lasts, strict=True)
        )

    return min(fitting, key=misfits, default=(False, False))


def require_paired(responses: Variable, pictures: Held, rows_last: tuple[bool, bool] = (False, False)) -> None:
    (rows, _), (count, _) = map(_axes, (responses, pictures), rows_last)
    if rows != count:
        hint = " The responses may need transposing." if _axes(responses, not rows_last[0])[0] == count else ""
        raise CaiaError(
            f"{responses} has {rows:,} rows, but {pictures} has {count:,} pictures. "
            f"Each row needs its picture. Check that both come from the same subject and split.{hint}"
        )


def numbered_part(split: str, responses: np.ndarray, picture: PictureArray, captions: np.ndarray | None = None) -> Part:
    """Of pictures that have no names."""
    numbers, prefix = np.arange(len(responses)), "row" if split == UNSPLIT else split
    return Part(responses, np.array([f"{prefix}-{number + 1:05d}" for number in numbers]), numbers, picture, captions)


def read_plain(
    files: Mapping[str, Path], place: Path, keys: Mapping[str, Sequence[str]], size: Sequence[int], order: str
) -> Study:
    if not (held := without_labels(_contents(files), keys)):
        raise CaiaError(
            f"{place} holds no table of numbers. Dictionaries, objects, structs and cells are not read: save plain "
            "arrays, as numpy.savez(FILE, responses=..., pictures=...) does."
        )
    roles, parts, facts = assign(held, keys, place), {}, {}
    pairs = {split: (held[name], held[roles["pictures"][split]]) for split, name in roles["responses"].items()}
    first = pairs.get("train") or pairs[UNSPLIT]
    responses_last, pictures_last = lasts = _orientation(first, pairs.get("test", first))
    for split, pair in pairs.items():
        responses, pictures = map(_like, pair, first, lasts)
        if isinstance(responses, Folder):
            raise CaiaError(f"{responses} holds pictures, not responses. Check --response-keys.")
        require_paired(responses, pictures, lasts)
        table = responses.as_rows(responses_last)
        if isinstance(pictures, Folder):
            names = np.array([f"{pictures.path.name}/{path.name}" for path in pictures.files])
            parts[split] = Part(table, names, np.arange(len(table)), PictureFiles(pictures.files))
        else:
            array = PictureArray(pictures, pictures_last, size, order)
            parts[split], facts = numbered_part(split, table, array), {"order": array.order} if array.order else {}
    return Study(parts, facts | {"arrays": roles})
