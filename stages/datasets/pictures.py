"""Decodes any picture file to what the person saw."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL import TiffImagePlugin as Tiff

from stages.datasets.depth import Scale, scale_of
from stages.errors import CaiaError

BACKDROP = (128, 128, 128, 255)  # what shows through transparent pixels
MOST_PIXELS, MOST_STRETCH = 80_000_000, 100  # the second is the long side over the short one
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")  # not EPS, which Pillow hands to an interpreter
WHITE_IS_ZERO, SIGNED, FLOAT = 0, (2,), (3,)  # values of TIFF tags

Tags = Mapping[int, Any]


def _check_size(path: str | Path, width: int, height: int, longest_side: int | None) -> None:
    if longest_side and max(width, height) > longest_side:
        raise CaiaError(f"{path} is {width} x {height} pixels, and the limit is {longest_side} a side. Shrink it.")
    if width * height > MOST_PIXELS or max(width, height) > MOST_STRETCH * min(width, height):
        raise CaiaError(
            f"{path} is {width} x {height} pixels. Make it at most {MOST_PIXELS:,} in all, "
            f"and at most {MOST_STRETCH} times as long as it is wide."
        )


def _unusual_tiff(path: str | Path, longest_side: int | None) -> tuple[np.ndarray, Tags] | None:
    """Read a grey TIFF of a type that Pillow lacks, such as 64-bit floats."""
    import cv2

    with open(path, "rb") as file:
        header = file.read(16)
        if not header.startswith(tuple(Tiff.PREFIXES)):
            return None
        tags = Tiff.ImageFileDirectory_v2(header if header[2] == 43 else header[:8])  # 43 marks BigTIFF
        file.seek(tags.next)
        tags.load(file)
    _check_size(path, tags[Tiff.IMAGEWIDTH], tags[Tiff.IMAGELENGTH], longest_side)
    depths = [(32,), (64,), *[(16,)] * (tags.get(Tiff.SAMPLEFORMAT) != FLOAT)]
    if tags.get(Tiff.BITSPERSAMPLE) not in depths or tags.get(Tiff.SAMPLESPERPIXEL, 1) != 1:
        return None
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    return None if values is None else (values, tags)


def _is_deep(stored: Image.Image) -> bool:
    """Tell a grey picture whose values are not plain bytes."""
    return stored.mode.startswith(("I", "F")) or getattr(stored, "tag_v2", {}).get(Tiff.SAMPLEFORMAT) == SIGNED


def _typed(picture: Image.Image, tags: Tags) -> np.ndarray:
    """Return the values in the type that the file gives them, which Pillow does not keep."""
    if picture.mode == "F":
        return np.asarray(picture)
    kind, bits = "i" if tags.get(Tiff.SAMPLEFORMAT) == SIGNED else "u", tags.get(Tiff.BITSPERSAMPLE, (16,))[0]
    return np.asarray(picture).astype(f"{kind}{-(-bits // 8)}")


def _scale(values: np.ndarray, tags: Tags, path: str | Path) -> Scale:
    """Return the values of black and of white. A range that the file states counts if it is one of whole bits."""
    stated = 4095 if tags.get(Tiff.BITSPERSAMPLE) == (12,) else np.max(tags.get(281, 0))  # MaxSampleValue
    is_stated = values.dtype.kind == "u" and stated in (255, 1023, 4095, 16383, 65535) and values.max() <= stated
    if not (scale := (0, int(stated)) if is_stated else scale_of(values)):
        raise CaiaError(
            f"{path} holds {values.dtype.name} values from {values.min():g} to {values.max():g}, so which of them are "
            "black and white cannot be known. Save it with 8 bits, or as floats from 0 to 1."
        )
    return (scale[1], scale[0]) if tags.get(Tiff.PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO else scale


def _as_bytes(values: np.ndarray, tags: Tags, path: str | Path) -> Image.Image:
    black, white = _scale(values, tags, path)
    shades = (values - float(black)) / (white - black)
    return Image.fromarray(np.rint(np.clip(shades, 0, 1) * 255).astype(np.uint8))


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    try:
        yield
    except CaiaError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise CaiaError(f"Cannot read the picture {path}: {error}. Replace the file.") from None


def open_picture(path: str | Path, longest_side: int | None = None, enough: int | None = None) -> Image.Image:
    """In RGB at its own size, upright and opaque. One with a longer side is refused before it is decoded.

    A JPEG may come smaller, with `enough` pixels a side, which is several times as fast.
    """
    with _reading(path):
        try:
            with Image.open(path, formats=FORMATS) as stored:
                _check_size(path, *stored.size, longest_side)
                if enough:
                    stored.draft(None, (enough, enough))
                picture, tags = ImageOps.exif_transpose(stored), getattr(stored, "tag_v2", {})
                if _is_deep(stored):  # Pillow's own conversion would clip it at 255
                    picture = _as_bytes(_typed(picture, tags), tags, path)
        except UnidentifiedImageError:
            if not (found := _unusual_tiff(path, longest_side)):
                raise
            picture = _as_bytes(*found, path)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, BACKDROP), picture.convert("RGBA"))
    return picture.convert("RGB")


def load_picture(path: str | Path, size: int, fit: str = "crop") -> np.ndarray:
    """(size, size, 3) RGB bytes, cropped or padded to a square rather than squeezed."""
    square = partial(ImageOps.pad, color=BACKDROP[:3]) if fit == "pad" else ImageOps.fit
    return np.asarray(square(open_picture(path), (size, size), Image.Resampling.BICUBIC))


def is_rescaled(path: str | Path) -> bool:
    """Tell a deep grey picture that is not read from 0 to 1 or to 65535, as the first releases read them all."""
    with suppress(CaiaError), _reading(path), Image.open(path, formats=FORMATS) as stored:
        if not _is_deep(stored):
            return False
        _check_size(path, *stored.size, None)
        tags = getattr(stored, "tag_v2", {})
        return _scale(_typed(stored, tags), tags, path) != (0, 1 if stored.mode == "F" else 65535)
    return True
