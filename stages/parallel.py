"""Threads and progress bars for work that releases the GIL."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # each holds a block of data, so this also bounds memory


def thread_count() -> int:
    # A cluster job may own only a few of its node's cores.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def threaded(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Map in threads, in order, running only a little ahead of the consumer."""
    threads = threads or thread_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def progress(title: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar on stderr, shown only on a terminal and only for work that takes a while."""
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=total > 9999,
        disable=None,
        leave=False,
        delay=0.5,
    )


def tracked(title: str, items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
    with progress(title, total, unit) as bar:
        for item in items:
            yield item
            bar.update()


def with_bar(title: str, items: Sequence[Item], unit: str) -> Iterator[Item]:
    """The time left over several items, each of which may log and show a bar of its own."""
    if len(items) < 2 or not sys.stderr.isatty():
        yield from items
        return
    from tqdm.contrib.logging import logging_redirect_tqdm

    with logging_redirect_tqdm([logging.getLogger("caia")]):
        yield from tqdm(items, title, unit=unit, leave=False, mininterval=0, miniters=1)


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"about {round(seconds / size)} {unit}"
    return f"about {max(2, round(seconds))} seconds"
