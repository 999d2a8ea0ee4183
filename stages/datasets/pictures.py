"""Decodes any picture file to what the person saw."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stages.errors import CaiaError

BACKDROP = (128, 128, 128, 255)  # what shows through transparent pixels
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")  # not EPS, which Pillow hands to an interpreter


def open_picture(path: str | Path, longest_side: int | None = None) -> Image.Image:
    """In RGB at its own size, upright and opaque. One with a longer side is refused before it is decoded."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            if longest_side and max(stored.size) > longest_side:
                size = f"{stored.width} x {stored.height} pixels"
                raise CaiaError(f"{path} is {size}, and the limit is {longest_side} a side. Shrink it.")
            picture = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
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
