"""Carries out a plan."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from stages.datasets.download.archives import UnusableArchiveError, WrongPasswordError, unpack
from stages.datasets.download.disk import is_in_place
from stages.datasets.download.plan import Item
from stages.datasets.download.transfer import fetch
from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.workspace.files import move, write_json

LOCK = ".download.lock"
SMALL = 5_000_000  # bytes
CONNECTIONS = 4

log = logging.getLogger("caia")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise CaiaError(f"Another download is filling {folder}. Wait for it, then run the command again.") from None
    with held:
        yield


def _unpack(item: Item, archive: Path, password: str) -> None:
    name, page = item.target.name, item.part.host.page
    log.info(f"unpacking {name}")
    try:
        write_json(item.receipt, unpack(archive, name, item.target.parent, password), indent=None)
    except WrongPasswordError:
        if not item.part.password_page:
            raise CaiaError(f"{name} unexpectedly needs a password. See {page} and unpack {archive} by hand.") from None
        raise CaiaError(
            f"The password does not open {name}. Read it at {item.part.password_page} and run the command again; "
            "the archive is kept."
        ) from None
    except UnusableArchiveError as error:
        raise CaiaError(
            f"Will not unpack {name}: {error}. It is kept as {archive}; delete that, "
            f"and try another --release or --mirror, or see {page}"
        ) from None
    item.aside.unlink(missing_ok=True)


def _bring(item: Item, password: str, advance: Callable[[int], object]) -> None:
    if item.fetched_by_hand:
        _unpack(item, item.target, password)
        return
    fetch(item.remote, item.aside, item.part.host.page, advance)
    if item.is_archive:
        _unpack(item, item.aside, password)
    elif is_in_place(item.target, item.remote.matches):  # it may have come while this copy was on its way
        item.aside.unlink()
    else:
        move(item.aside, item.target)


def download(items: list[Item], password: str) -> None:
    with ExitStack() as stack:
        for root in sorted({item.root for item in items}):
            stack.enter_context(_locked(root))
        bar = stack.enter_context(progress("downloading", sum(item.missing_bytes for item in items), "B"))
        # Loose pictures come in thousands and wait on the host. A large file in a thread would hold up Ctrl-C.
        small: list[Item] = []
        large: list[Item] = []
        for item in items:
            (small if item.remote.size < SMALL and not item.is_archive else large).append(item)
        list(threaded(lambda item: _bring(item, password, bar.update), small, CONNECTIONS))
        for item in large:
            if item.missing_bytes:
                log.info(f"{'resuming' if item.aside.exists() else 'downloading'} {item.remote.path}")
            _bring(item, password, bar.update)
