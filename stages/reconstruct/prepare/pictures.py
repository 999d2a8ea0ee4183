"""Stores each row's picture in two sizes, with a digest of its pixels."""

from pathlib import Path

import numpy as np
from PIL import Image

from stages.datasets.fmri.study import Part
from stages.parallel import progress, threaded
from stages.reconstruct.prepare.artifact import FULL, LARGE, MEDIUM, SMALL
from stages.reconstruct.prepare.repeats import digest_of
from stages.workspace.arrays import Layout
from stages.workspace.blocks import Blocks
from stages.workspace.rows import BLOCK


def _sizes(split: str, height: int, width: int) -> dict[str, tuple[int, int]]:
    shrink = min(1, (MEDIUM if split == "train" else FULL) / max(height, width))
    return {
        f"{split}_small": (height, width) if max(height, width) <= SMALL else (SMALL, SMALL),
        f"{split}_{LARGE[split]}": (max(1, round(height * shrink)), max(1, round(width * shrink))),
    }


def write_pictures(out: Path, split: str, part: Part) -> np.ndarray:
    """The digest of each row's picture. Each block's digests are noted once it is stored, so a rerun skips it."""
    numbers = part.numbers.tolist()
    sizes = _sizes(split, *part.picture(numbers[0]).shape[:2])
    blocks = Blocks(out, len(numbers), {name: Layout((*size, 3), "u1") for name, size in sizes.items()}, BLOCK)

    def write(start: int) -> list[str]:
        if note := blocks.stored(start):
            return note["digests"]
        block, digests = numbers[start : start + BLOCK], []
        copies = {name: np.empty((len(block), *size, 3), np.uint8) for name, size in sizes.items()}
        for row, picture in enumerate(map(part.picture, block)):
            digests.append(digest_of(picture))
            image = Image.fromarray(picture)
            for name, (height, width) in sizes.items():
                copies[name][row] = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        blocks.write(start, copies, digests=digests)
        return digests

    digests: list[str] = []
    with progress(f"{split} pictures", len(numbers), "picture") as bar:
        for block in threaded(write, range(0, len(numbers), BLOCK)):
            digests += block
            bar.update(len(block))
    return np.array(digests)
