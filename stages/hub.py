"""The HTTP client of every download. It tries again while a host is busy, and keeps to the host's rate limit."""

import logging
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx2
from huggingface_hub import get_session, set_client_factory
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import parse_ratelimit_headers

from stages.parallel import duration

log = logging.getLogger("caia")

BUSY = (408, 429, 500, 502, 503, 504)
PAUSES = (1, 2, 4, 8, 16)  # seconds before each further try
LONGEST_WAIT = 900  # seconds; the hub counts requests over five minutes

_closed_until: dict[bytes, float] = {}  # by host, so that all threads wait when one is told to


def _wait_asked(reply: httpx2.Response) -> float:
    """Return the seconds that a reply asks us to stay away, by its RateLimit and Retry-After headers."""
    limit, after = parse_ratelimit_headers(reply.headers), reply.headers.get("retry-after", "").strip()
    waits = [limit.reset_in_seconds + 1.0 if limit and not limit.remaining else 0.0]  # the hub rounds down
    if reply.status_code in BUSY:
        with suppress(ValueError, OverflowError):
            waits.append(int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time())
    return max(waits)


class _PatientClient(httpx2.Client):
    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        host, pauses = request.url.netloc, iter(PAUSES)
        while True:
            if (left := _closed_until.get(host, 0) - time.monotonic()) > 0:
                log.info("waiting %s for %s, which is busy", duration(left), request.url.host)
                time.sleep(left)
            reply = super().send(request, **options)
            # The hub states its limit on the redirect to a file, not on the file.
            wait = max(map(_wait_asked, [*reply.history, reply]))
            if is_busy := reply.status_code in BUSY:
                reply.close()
                pause = next(pauses, None)
                if pause is None or wait > LONGEST_WAIT:  # raised, or the library would start its own round of tries
                    raise HfHubHTTPError(reply.reason_phrase, response=reply)
                wait = max(wait, pause)
            if 0 < wait <= LONGEST_WAIT:
                _closed_until[host] = max(_closed_until.get(host, 0), time.monotonic() + wait)
            if not is_busy:
                return reply


@cache
def retry_busy_hosts() -> None:
    """Give huggingface_hub this client. Its own gives up on a file at the first server error."""
    hooks = get_session().event_hooks  # they enforce HF_HUB_OFFLINE
    set_client_factory(lambda: _PatientClient(event_hooks=hooks, follow_redirects=True, timeout=None))


def why_failed(error: BaseException) -> str:
    """Return the host's answer, or else what kept us from it, as part of a line."""
    if isinstance(error, HfHubHTTPError):
        reply, wait = error.response, _wait_asked(error.response)
        asked = f" and asks for a pause of {duration(wait)}" if wait else ""
        return f"{reply.url.host} answered {reply.status_code} {reply.reason_phrase}{asked}"
    if isinstance(error.__cause__, HfHubHTTPError | httpx2.HTTPError):
        return why_failed(error.__cause__)
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
