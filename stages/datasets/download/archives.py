"""Unpacks a zip archive without trusting it."""

import shutil
import stat
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

# Unlike zipfile, it decrypts in compiled code, and reads AES and the Deflate64 of large Windows archives.
from stream_unzip import UnzipError, stream_unzip

from stages.datasets.download.disk import is_in_place, move_in, require_room
from stages.datasets.download.remote import escapes, is_leftover
from stages.parallel import progress

MAX_GROWTH = 100  # recordings and photographs hardly compress at all
BLOCK = 1 << 16
ENCRYPTED = 1

Contents = dict[str, tuple[int, int]]  # each file's size and CRC-32


class UnusableArchiveError(Exception):
    pass


class WrongPasswordError(Exception):
    pass


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK), b"")


def _has_content(size: int, crc: int, file: Path) -> bool:
    if not file.is_file() or file.stat().st_size != size:
        return False
    found = 0
    with file.open("rb") as stream:
        for block in _blocks(stream):
            found = zlib.crc32(block, found)
    return found == crc


def absent(contents: Contents, folder: Path) -> set[str]:
    return {name for name, known in contents.items() if not is_in_place(folder / name, partial(_has_content, *known))}


def _members(archive: Path) -> list[ZipInfo]:
    try:
        with ZipFile(archive) as opened:
            members = opened.infolist()
    except (BadZipFile, NotImplementedError, ValueError):
        raise UnusableArchiveError("it is not a zip archive") from None
    for member in members:
        if escapes(member.filename):
            raise UnusableArchiveError(f"its entry {member.filename!r} lies outside the folder")
        if not 0 <= member.header_offset < archive.stat().st_size:
            raise UnusableArchiveError(f"its entry {member.filename!r} cannot be read")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise UnusableArchiveError(f"its entry {member.filename!r} is a link or a device")
    files = [
        member for member in members if member.filename and not member.is_dir() and not is_leftover(member.filename)
    ]
    size = sum(member.file_size for member in files)
    if not size:
        raise UnusableArchiveError("it holds no data")
    if size > MAX_GROWTH * archive.stat().st_size:
        raise UnusableArchiveError(f"it would grow to {size:,} bytes, over {MAX_GROWTH} times its size")
    return files


def _content(stream: BinaryIO, member: ZipInfo, password: str) -> Iterator[bytes]:
    if not member.file_size:
        return
    stream.seek(member.header_offset)
    left = member.file_size
    try:
        for _, _, blocks in stream_unzip(_blocks(stream), password.encode()):
            for block in blocks:
                left -= len(block)
                if left < 0:
                    raise UnusableArchiveError(f"its entry {member.filename!r} is larger than it claims")
                yield block
            break
    except UnzipError:
        # One wrong password in 256 passes the header's check and fails as damage instead.
        if member.flag_bits & ENCRYPTED:
            raise WrongPasswordError from None
        left = -1
    if left:
        raise UnusableArchiveError(f"its entry {member.filename!r} cannot be read")


def unpack(archive: Path, name: str, folder: Path, password: str) -> Contents:
    """Add the files that the folder lacks. None appears before all have been unpacked and checked."""
    members = _members(archive)
    aside = folder / f".{name}.unpacking"
    shutil.rmtree(aside, ignore_errors=True)
    contents: Contents = {}
    size = sum(member.file_size for member in members)
    require_room(folder, size)
    try:
        aside.mkdir()
        with archive.open("rb") as stream, progress(f"unpacking {name}", size, "B") as bar:
            for member in members:
                target = aside / member.filename
                target.parent.mkdir(parents=True, exist_ok=True)
                crc = 0  # computed here, because AES archives do not record it
                with target.open("wb") as file:
                    for block in _content(stream, member, password):
                        crc = zlib.crc32(block, crc)
                        bar.update(file.write(block))
                contents[member.filename] = (member.file_size, crc)
                if is_in_place(folder / member.filename, partial(_has_content, member.file_size, crc)):
                    target.unlink()
        move_in(list(aside.iterdir()), folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    return contents
