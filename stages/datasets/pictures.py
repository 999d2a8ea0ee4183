"""Decodes any picture file to what the person saw."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stages.errors import CaiaError

BACKDROP = (128, 128, 128, 255)  # what shows through transparent pixels
MOST_PIXELS, MOST_STRETCH = 80_000_000, 100  # the second is the long side over the short one
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")  # not EPS, which Pillow hands to an interpreter


def open_picture(path: str | Path, longest_side: int | None = None) -> Image.Image:
    """In RGB at its own size, upright and opaque. One with a longer side is refused before it is decoded."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            if longest_side and max(stored.size) > longest_side:
                size = f"{stored.width} x {stored.height} pixels"
                raise CaiaError(f"{path} is {size}, and the limit is {longest_side} a side. Shrink it.")
            if stored.width * stored.height > MOST_PIXELS or max(stored.size) > MOST_STRETCH * min(stored.size):
                raise CaiaError(
                    f"{path} is {stored.width} x {stored.height} pixels. Make it at most {MOST_PIXELS:,} in all, "
                    f"and at most {MOST_STRETCH} times as long as it is wide."
                )
            picture = ImageOps.exif_transpose(stored)
    except CaiaError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise CaiaError(f"Cannot read the picture {path}: {error}. Replace the file.") from None
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        white = 1 if picture.mode == "F" else 65535
        picture = Image.fromarray(np.rint(np.clip(np.asarray(picture) / white, 0, 1) * 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, BACKDROP), picture.convert("RGBA"))
    return picture.convert("RGB")


def load_picture(path: str | Path, size: int, fit: str = "crop") -> np.ndarray:
    """(size, size, 3) RGB bytes, cropped or padded to a square rather than squeezed."""
    square = partial(ImageOps.pad, color=BACKDROP[:3]) if fit == "pad" else ImageOps.fit
    return np.asarray(square(open_picture(path), (size, size), Image.Resampling.BICUBIC))
