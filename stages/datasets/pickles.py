"""Reads pickled dictionaries of arrays without running anything and without loading the arrays.

The few NumPy names that such a pickle may use are bound to inert stand-ins, never to NumPy.
Large byte strings are skipped, and only their place in the file is kept.
"""

import os
import pickle
import re
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from stages.datasets.stored import Span, StoredArray
from stages.errors import CaiaError

INLINE_BYTES = 1 << 16
MOST_STEPS, MOST_VALUES, MOST_DEPTH = 2_000_000, 5_000_000, 16  # an array of numbers or text counts as one value
MOST_REPEATED = 256 << 20  # bytes by which references may make the content larger than its file
OPCODES = """
    APPEND APPENDS BINFLOAT BINGET BININT BININT1 BININT2 BINPUT EMPTY_DICT EMPTY_LIST EMPTY_TUPLE GLOBAL
    LONG1 LONG_BINGET LONG_BINPUT MARK MEMOIZE NEWFALSE NEWTRUE NONE PROTO REDUCE
    SHORT_BINBYTES SHORT_BINUNICODE STACK_GLOBAL STOP TUPLE TUPLE1 TUPLE2 TUPLE3
"""


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufUO]\d{1,4}", code):
            raise ValueError(f"it holds an array of type {code!r}")
        self.value = np.dtype("O" if code[0] == "O" else code)


_STAND_INS: dict[tuple[str, str], Callable[..., object]] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): lambda: None,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: StoredArray(),
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: np.frombuffer(data, dtype.value).item(),
    ("numpy.core.numeric", "_frombuffer"): lambda content, dtype, *rest: StoredArray().fill(
        content, dtype.value, *rest
    ),
}


class _Counted(dict[int, Callable[[Any], None]]):
    """The unpickler's table of steps. One byte of a file can make an object of a hundred."""

    steps = 0

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise ValueError(f"it has over {MOST_STEPS:,} parts, where a few arrays are expected")
        return super().__getitem__(code)


class _Reader(pickle._Unpickler):
    """Python's own unpickler, cut down to plain values."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        code: pickle._Unpickler.dispatch[code] for code in (getattr(pickle, name)[0] for name in OPCODES.split())
    }
    stack: list[Any]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file)
        self.file, self.path, self.size = file, path, os.fstat(file.fileno()).st_size
        self.dispatch, self.encoded = _Counted(self.dispatch), 0  # type: ignore[misc]

    def encode(self, text: str, _: object) -> bytes:
        """How protocol 2 spells bytes."""
        self.encoded += len(text)
        if self.encoded > self.size + MOST_REPEATED:
            raise ValueError("it unpacks to far more than its size")
        return text.encode("latin1")

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return self.encode
        stand_in = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if stand_in is None:
            raise CaiaError(
                f"{self.path} asks to run {module + '.' + name!r}, which no data file needs. "
                "Nothing was run. Get the file again from its publisher."
            )
        return stand_in

    def length(self, layout: str) -> int:
        (length,) = struct.unpack(layout, self.file.read(struct.calcsize(layout)))
        if self.file.tell() + length > self.size:
            raise EOFError
        return length

    def load_bytes(self, layout: str) -> None:
        length = self.length(layout)
        if length <= INLINE_BYTES:
            self.stack.append(self.file.read(length))
        else:
            self.stack.append(Span(self.path, self.file.tell(), length))
            self.file.seek(length, os.SEEK_CUR)

    def load_text(self) -> None:
        self.stack.append(self.file.read(self.length("<I")).decode("utf-8", "surrogatepass"))

    def skip_frame_header(self) -> None:
        self.length("<Q")

    def set_items(self, items: list[Any]) -> None:
        if not all(isinstance(key, str) for key in items[::2]):
            raise ValueError("a dictionary key is not text")
        dict.update(self.stack[-1], zip(items[::2], items[1::2], strict=True))

    def set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _Dtype):
            target.value = target.value.newbyteorder(state[1])
        elif isinstance(target, StoredArray):
            _, shape, dtype, fortran, content = state
            target.fill(content, dtype.value, shape, "F" if fortran else "C")
        else:
            raise ValueError("it holds an object that is not an array")


_Reader.dispatch |= {
    pickle.BINBYTES[0]: lambda self: self.load_bytes("<I"),
    pickle.BINBYTES8[0]: lambda self: self.load_bytes("<Q"),
    pickle.BYTEARRAY8[0]: lambda self: self.load_bytes("<Q"),
    pickle.BINUNICODE[0]: _Reader.load_text,
    pickle.FRAME[0]: _Reader.skip_frame_header,
    pickle.SETITEM[0]: lambda self: self.set_items([self.stack.pop(-2), self.stack.pop()]),
    pickle.SETITEMS[0]: lambda self: self.set_items(self.pop_mark()),
    pickle.BUILD[0]: _Reader.set_state,
}


def _seek_pickle(file: IO[bytes]) -> None:
    """Move to the pickle inside `np.save`, `torch.save` or `pickle.dump` output."""
    start = file.read(6)
    file.seek(0)
    if start == b"\x93NUMPY":
        (header_length,) = struct.unpack("<8xH", file.read(10))
        if b"|O" not in file.read(header_length):
            raise ValueError("it is a plain array, not a dictionary with channel names")
    elif start.startswith(b"PK"):
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith("/data.pkl")]
        if not members or members[0].compress_type != zipfile.ZIP_STORED:
            raise ValueError("it is a zip archive, not the output of torch.save")
        if members[0].header_offset < 0:
            raise EOFError
        file.seek(members[0].header_offset + 26)  # the lengths of the name and the extra field
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
    elif not start.startswith(pickle.PROTO):
        raise ValueError(f"it starts with {start!r}, not like a NumPy, pickle or PyTorch file")


def _require_modest(content: object, size: int) -> None:
    """A few bytes of references can stand for a list that holds itself, or for billions of values."""
    level, values, length = [content], 0, 0
    for _ in range(MOST_DEPTH):
        below: list[object] = []
        for item in level:
            if isinstance(item, str | bytes):
                length += len(item)
            elif isinstance(item, list | tuple | dict):
                below += item.values() if isinstance(item, dict) else item
            elif isinstance(item, StoredArray) and item.dtype.hasobject:
                below += item[...].flat
            if values + len(below) > MOST_VALUES or length > size + MOST_REPEATED:
                raise ValueError("it unpacks to far more than its size")
        if not below:
            return
        level, values = below, values + len(below)
    raise ValueError("it is nested too deeply")


def read_dictionary(path: Path) -> dict[str, Any]:
    """The file's dictionary, with a `StoredArray` for each array."""
    with path.open("rb") as file:
        try:
            _seek_pickle(file)
            content = _Reader(file, path).load()
            _require_modest(content, path.stat().st_size)
            if isinstance(content, StoredArray) and content.dtype.hasobject and content.shape == ():
                content = content[...].item()
            if not isinstance(content, dict):
                raise ValueError("it does not hold a dictionary")
            return content
        except (EOFError, struct.error, zipfile.BadZipFile):
            problem = "it ends too early, as an interrupted download does"
        except (pickle.UnpicklingError, ValueError) as error:
            problem = str(error).splitlines()[0]
        except (LookupError, TypeError, AttributeError, OverflowError, NotImplementedError):
            problem = "it is damaged, or holds more than arrays, lists and numbers"
    raise CaiaError(f"Cannot read {path}: {problem}. Download or copy the file again.")
