"""Measures how many copies of a picture are found, and how many different pictures are taken for copies.

Usage: python examples/copy_rates.py FOLDER    photographs that all differ
       python examples/copy_rates.py NUMBER    so many simulated scenes, ten of a concept
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stages.datasets.catalogue import Catalogue
from stages.datasets.copies import find_copies, sketch
from stages.datasets.pictures import open_picture
from stages.datasets.simulate.scenes import draw_scene

MOST_COPIED = 200


def altered(picture: Image.Image, random: np.random.Generator, crop: float = 0.15, mirror: float = 0.5) -> Image.Image:
    """Crop each side by up to this share, mirror with this probability, resize each axis, and save as a JPEG."""
    lost = random.uniform(0, crop, 4) * (picture.size * 2)
    picture = picture.crop((*lost[:2], *(picture.size - lost[2:])))
    picture = ImageOps.mirror(picture) if random.random() < mirror else picture
    size = np.multiply(picture.size, random.uniform(0.4, 1.2) * random.uniform(0.85, 1.15, 2)).clip(64)
    picture.resize(size.astype(int).tolist()).save(file := io.BytesIO(), "JPEG", quality=int(random.integers(50, 96)))
    return Image.open(file)


def scene(number: int) -> Image.Image:
    return Image.fromarray(draw_scene(*map(np.random.default_rng, ([number // 10], [0, number, 1]))))


def main(source: str) -> None:
    pictures = (
        map(scene, range(int(source)))
        if source.isdecimal()
        else map(open_picture, Catalogue(Path(source)).paths.values())
    )
    kinds = {"resized": (0.0, 0.0), "and mirrored": (0.0, 1.0), "and cropped": (0.15, 0.5)}
    random, sketches, origins = np.random.default_rng(0), [], []
    for number, picture in enumerate(pictures):
        made = {kind: altered(picture, random, *how) for kind, how in kinds.items() if number < MOST_COPIED}
        for kind, each in ({"": picture} | made).items():
            sketches.append(sketch(each))
            origins.append((number, kind))
    started = time.process_time()
    pairs = [(origins[one], origins[other]) for one, other in find_copies(np.stack(sketches))]
    print(f"{len(sketches):,} pictures searched in {time.process_time() - started:.1f} CPU seconds")
    for kind in kinds:
        found = sum(one == (other[0], "") and other[1] == kind for one, other in pairs)
        print(f"{kind}: {found} of {sum(each == kind for _, each in origins)} found")
    print("different pictures taken for copies:", sum(one[0] != other[0] for one, other in pairs))


if __name__ == "__main__":
    main(sys.argv[1])
