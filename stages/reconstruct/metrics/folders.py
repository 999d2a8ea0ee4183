"""Scores any method's pictures: two folders, paired by file name."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.catalogue import is_picture
from stages.datasets.folders import walk
from stages.datasets.pictures import open_picture
from stages.errors import CaiaError, a_few
from stages.parallel import progress, threaded
from stages.reconstruct.metrics.measure import Judge, Values, require_few_enough
from stages.reconstruct.metrics.summary import summarise

LONGEST_SIDE = 8192
MOST_PIXELS = 2_000_000_000  # of both folders together: 6 GB


def _by_name(root: Path) -> dict[str, Path]:
    """A name is the path inside the folder, whatever its suffix, letter case or way of storing accents."""
    if not root.is_dir():
        raise CaiaError(f"{root} is not a folder. Give --pictures and --truth each a folder of picture files.")
    found = defaultdict(list)
    for folder, _, names in walk(root, lambda _: True):
        for path in (folder / name for name in names if is_picture(name)):
            found[unicodedata.normalize("NFC", path.relative_to(root).with_suffix("").as_posix()).lower()].append(path)
    if not found:
        raise CaiaError(f"Found no pictures in {root}. Save them as PNG, JPEG, TIFF, BMP, WebP or GIF files.")
    for paths in found.values():
        if len(paths) > 1:
            raise CaiaError(f"{paths[0]} and {paths[1]} have the same name, so neither can be paired. Remove one.")
    return {name: paths[0] for name, paths in found.items()}


def pairs(pictures: Path, truth: Path) -> dict[str, tuple[Path, Path]]:
    redrawn, seen = _by_name(pictures), _by_name(truth)
    problems = [
        f"{there} has no match for {a_few(own[name].relative_to(here).as_posix() for name in lone)}"
        for own, other, here, there in ((redrawn, seen, pictures, truth), (seen, redrawn, truth, pictures))
        if (lone := sorted(own.keys() - other.keys()))
    ]
    if problems:
        raise CaiaError(f"{', and '.join(problems)}. Give each reconstruction the name of its true picture.")
    require_few_enough(len(seen))
    return {name: (redrawn[name], seen[name]) for name in sorted(seen)}


def whole_picture(path: Path) -> np.ndarray:
    return np.array(open_picture(path, LONGEST_SIDE))


def _read(paths: list[Path]) -> list[np.ndarray]:
    pictures, pixels = [], 0
    with progress("reading", len(paths), "picture") as bar:
        for picture in threaded(whole_picture, paths):
            pictures.append(picture)
            pixels += picture.size // 3
            if pixels > MOST_PIXELS:
                raise CaiaError(f"The pictures have over {MOST_PIXELS:,} pixels in all. Shrink them to 512 a side.")
            bar.update()
    return pictures


def score_folders(
    pictures: Path, truth: Path, protocol: str, files: Mapping[str, Path], digests: Mapping[str, str], device: str
) -> tuple[dict[str, Any], list[str], Values]:
    """The figures, and each pair's name and values."""
    paired = pairs(pictures, truth)
    read = _read([path for pair in paired.values() for path in pair])
    judge = Judge(read[1::2], protocol)
    values = judge.measure({"pictures": read[::2]}, files, device)
    summary = summarise(judge, values, protocol, digests)
    del summary["differences"]
    return summary.pop("results")["pictures"] | summary, list(paired), values["pictures"]
