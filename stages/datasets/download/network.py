"""What can go wrong between here and a host, in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from httpx2 import HTTPError, InvalidURL
from huggingface_hub.errors import HfHubHTTPError

from stages.errors import CaiaError


@contextmanager
def reaching(what: str, page: str) -> Iterator[None]:
    try:
        yield
    except (HTTPError, InvalidURL) as error:
        reason = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, HfHubHTTPError):
            reason = f"{error.response.url.host} answered {error.response.status_code} {error.response.reason_phrase}"
        raise failure(what, reason, page) from None


def failure(what: str, reason: str, page: str) -> CaiaError:
    return CaiaError(
        f"Could not get {what}: {reason}. Run the command again to continue, try --mirror, "
        f"or fetch the files by hand from {page}"
    )
