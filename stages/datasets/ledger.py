"""The count of a table's rows and of a recording's events: how many were found, kept, and dropped for each reason."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stages.datasets.trials import Recording


def tally(reasons: Iterable[str]) -> dict[str, Any]:
    """Count reasons. The reason of what was kept is ''."""
    counts = Counter(reasons)
    return {"found": counts.total(), "kept": counts.pop("", 0), "dropped": dict(counts)}


def added(tallies: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    counts = (Counter({"": each["kept"], **each["dropped"]}) for each in tallies)
    return tally(sum(counts, Counter[str]()).elements())


def totals(recordings: Iterable[Recording]) -> dict[str, Any] | None:
    """Add up the recordings that were matched with a table, and list the clocks that had to be fitted."""
    if not (parts := list({each.path: each.alignment for each in recordings if each.alignment}.values())):
        return None
    clocks = [part["clock"] for part in parts if "clock" in part]
    return {kind: added(part[kind] for part in parts) for kind in ("rows", "events")} | {"clocks": clocks}


def listed(reasons: Mapping[str, int]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())


def remarks(alignment: Mapping[str, Any] | None) -> Iterator[str]:
    """Yield a line for each thing that was left out or moved."""
    if not alignment:
        return
    for kind, name in (("rows", "table rows"), ("events", "events")):
        if dropped := alignment[kind]["dropped"]:
            yield f"{sum(dropped.values()):,} of {alignment[kind]['found']:,} {name} are no trial ({listed(dropped)})"
    for clock in alignment["clocks"]:
        jumps = f", {clock['jumps']} jump{'s' * (clock['jumps'] > 1)}" * bool(clock["jumps"])
        yield (
            f"the table's clock was fitted to {clock['recording']}: offset {clock['offset']:g} s, "
            f"drift {clock['drift_ppm']} ppm{jumps}"
        )
