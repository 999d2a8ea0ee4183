"""Looks at a variable in a MATLAB 5 file before SciPy does, which crashes on an unknown type of data."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

FIRST, HEAD = 128, 4096  # bytes before the first variable, and enough of each for its description
COMPRESSED, COMPLEX = 15, 0x800
NUMERIC_CLASSES, NUMERIC_TYPES = range(6, 16), (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)


def _parts(head: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """The type and content of what follows the flags: the shape, the name, the values."""
    at = 16
    while True:
        kind, length = struct.unpack_from(f"{order}II", head, at)
        if kind >> 16:  # a short one sits inside its tag
            yield kind & 0xFFFF, head[at + 4 : at + 4 + (kind >> 16)]
            at += 8
        else:
            yield kind, head[at + 8 : at + 8 + length]
            at += 8 + length + -length % 8


def require_real_numbers(path: Path, name: str) -> None:
    with path.open("rb") as file:
        order, at = "<" if file.read(FIRST).endswith(b"IM") else ">", FIRST
        while tag := file.read(8):
            kind, length = struct.unpack(f"{order}II", tag)
            head = file.read(HEAD)
            head = zlib.decompressobj().decompress(head[:length], HEAD)[8:] if kind == COMPRESSED else head
            (flags,), parts = struct.unpack_from(f"{order}I", head, 8), _parts(head, order)
            next(parts)
            if next(parts)[1].decode("latin1") == name:
                if flags & COMPLEX or flags & 0xFF not in NUMERIC_CLASSES or next(parts)[0] not in NUMERIC_TYPES:
                    raise ValueError(f"'{name}' is complex, sparse or damaged, where real numbers are expected")
                return
            file.seek(at := at + 8 + length)
    raise ValueError(f"'{name}' is damaged")
