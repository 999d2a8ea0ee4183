"""The one error that users see, and helpers that give its messages one voice."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches

# As PyTorch, its CUDA libraries and OpenCV put it. Most raise a plain RuntimeError.
OUT_OF_MEMORY = {
    "mps": re.compile(r"MPS backend out of memory|Invalid buffer size"),
    "cuda": re.compile(r"(CUDA|HIP)( \w+)?:? out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED|^OutOfMemoryError"),
    "cpu": re.compile(r"can(no|')t allocate memory|(out of|not enough|insufficient) memory|bad_alloc", re.IGNORECASE),
}


class CaiaError(Exception):
    """Bad input. The message says what was found, where, and what to do next, on one line."""


def exhausted_memory(error: BaseException) -> str | None:
    """Return the device whose memory ran out, if that is what the error says."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return "cpu"
    words = "" if isinstance(error, CaiaError) else f"{type(error).__name__}: {error}"
    return next((device for device, pattern in OUT_OF_MEMORY.items() if pattern.search(words)), None)


def suggest(name: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for the nearest known name, or nothing."""
    by_lower = {option.lower(): option for option in known}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def a_few(names: Iterable[str], limit: int = 3) -> str:
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
