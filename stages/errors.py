"""The one error that users see, and helpers that give its messages one voice."""

from collections.abc import Iterable
from difflib import get_close_matches


class CaiaError(Exception):
    """Bad input. The message says what was found, where, and what to do next, on one line."""


def suggest(name: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for the nearest known name, or nothing."""
    by_lower = {option.lower(): option for option in known}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def a_few(names: Iterable[str], limit: int = 3) -> str:
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
