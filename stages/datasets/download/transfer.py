"""Brings one file, going on from what an earlier run left."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

# pooch and hf_hub_download start a file again after a kill. This function takes any address, and resumes.
from huggingface_hub.file_download import http_get
from tqdm import tqdm

from stages.datasets.download.network import failure, reaching
from stages.datasets.download.remote import Remote

WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)", re.IGNORECASE)


class _BadReplyError(Exception):
    pass


class _AppendOnly:
    """The file as `http_get` sees it.

    `http_get` empties its file when a server answers from the start, as a login or error page does. Here the bytes
    already held are passed over instead, so that such a page cannot cost hours of download.
    """

    def __init__(self, stream: BinaryIO, size: int, advance: Callable[[int], object]) -> None:
        self._stream, self._size, self._advance = stream, size, advance
        self._position = stream.tell()
        self.surely_held = stream.tell()  # all but the latest write of the current reply

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position, self.surely_held = position, self._stream.tell()

    def truncate(self) -> None:
        pass

    def write(self, chunk: bytes) -> None:
        if WEB_PAGE.match(chunk):
            raise _BadReplyError("the reply is a web page, not the file")
        if self._position + len(chunk) > self._size:
            raise _BadReplyError(f"the reply is longer than the {self._size:,} bytes that the host lists")
        self.surely_held = self._stream.tell()
        self._advance(self._stream.write(chunk[self.surely_held - self._position :]))
        self._stream.flush()
        self._position += len(chunk)


def fetch(remote: Remote, aside: Path, page: str, advance: Callable[[int], object]) -> None:
    """Make `aside` a checked copy of the file."""
    aside.parent.mkdir(parents=True, exist_ok=True)
    try:
        with aside.open("ab") as stream, reaching(remote.path, page):
            _append_the_rest(remote, stream, advance)
    except _BadReplyError as error:
        raise failure(remote.path, str(error), page) from None
    finally:
        if aside.exists() and not aside.stat().st_size:
            aside.unlink()
    if not remote.matches(aside):
        aside.unlink()
        raise failure(remote.path, "its checksum is not the one that the host lists, so it was deleted", page)


def _append_the_rest(remote: Remote, stream: BinaryIO, advance: Callable[[int], object]) -> None:
    file: Any = _AppendOnly(stream, remote.size, advance)
    no_bar: Any = partial(tqdm, disable=True)
    headers = remote.headers | {"Accept-Encoding": "identity"}  # ranges must count the file's own bytes
    try:
        http_get(
            remote.url, file, resume_size=file.tell(), headers=headers, expected_size=remote.size, tqdm_class=no_bar
        )
    except OSError as error:
        if type(error) is not OSError or error.errno:
            raise
        # The reply ended properly but too soon, so its last bytes may be an error message.
        stream.truncate(file.surely_held)
        raise _BadReplyError(f"the reply is empty or short of the {remote.size:,} bytes that the host lists") from None
