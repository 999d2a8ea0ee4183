"""What can go wrong between here and a host, in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from httpx2 import HTTPError, InvalidURL

from stages.errors import CaiaError
from stages.hub import retry_busy_hosts, why_failed


@contextmanager
def reaching(what: str, page: str) -> Iterator[None]:
    retry_busy_hosts()
    try:
        yield
    except (HTTPError, InvalidURL) as error:
        raise failure(what, why_failed(error), page) from None


def failure(what: str, reason: str, page: str) -> CaiaError:
    return CaiaError(
        f"Could not get {what}: {reason}. Run the command again to continue, try --mirror, "
        f"or fetch the files by hand from {page}"
    )
