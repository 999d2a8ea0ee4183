"""The name that a score deserves. It is zero-shot only if no caution says otherwise."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from stages.datasets.named import PICTURES_AS_CONCEPTS

BLOCKED = (
    "Pictures were shown in blocks by class or by look: those close in time look alike, so slow drift could tell them "
    "from the rest. Each was therefore ranked only against those that time cannot tell from it."
)
STORED_ORDER = "The epochs have no onsets, so their stored order was taken for the order of showing."
UNORDERED = (
    "An earlier version of caia stored these epochs without their order of showing, so drift in a blocked design "
    "cannot be ruled out. Preprocess and train again to have that checked."
)
NOT_SOUGHT = "The picture files are gone or changed, so altered copies of test pictures cannot be ruled out."
SHARED = "The model learned from concepts that are also tested:"
# How the cautions of stored epochs begin, where training trials may hold samples of test trials.
OVERLAPS = ("The epochs do not say when", "The filter spreads", "The folds mix trials")
# The cautions that give each name. The first name that applies is taken.
NAMED_BY = {
    "within-block": (BLOCKED,),
    "unverified": (UNORDERED, NOT_SOUGHT, *OVERLAPS),
    "new-pictures": (SHARED, PICTURES_AS_CONCEPTS),
}


def protocol_of(trained_as: str, cautions: Sequence[str]) -> str:
    """A paired or calibrated score keeps that name."""
    names = (name for name, signs in NAMED_BY.items() if any(caution.startswith(signs) for caution in cautions))
    return next(names, trained_as) if trained_as in ("zero-shot", *NAMED_BY) else trained_as


def cautioned(about: Mapping[str, Any], cautions: Sequence[str]) -> dict[str, Any]:
    """Return what is known of a score, with these cautions too and the name that it then deserves."""
    every = list(dict.fromkeys([*about.get("cautions", []), *cautions]))
    return {**about, "protocol": protocol_of(about["protocol"], every), "cautions": every}


def is_known_shuffled(dataset: str) -> bool:
    return dataset.startswith("things")


def without_order(cautions: Sequence[str], dataset: str) -> list[str]:
    """Return the cautions on epochs that do not hold their order of showing."""
    return [*cautions, *[UNORDERED] * (not is_known_shuffled(dataset))]


def as_now_named(about: Mapping[str, Any]) -> Mapping[str, Any]:
    """Scores that an earlier version stored were never checked for blocks, and were called zero-shot regardless."""
    if "blocked" in about:
        return about
    return cautioned(about, without_order([], about["dataset"])) | {"blocked": False}


def sweep_as_now_named(sweep: Any) -> Any:
    """Return a sweep's stored results with the same correction. Anything else is left for its reader to refuse."""
    with suppress(LookupError, TypeError, AttributeError):
        results = list(map(as_now_named, sweep["results"]))
        renamed = {now["row"]: now for now, then in zip(results, sweep["results"], strict=True) if now is not then}
        rows = [
            row | {name: renamed[row["name"]][name] for name in ("protocol", "cautions")}
            if row["name"] in renamed
            else row
            for row in sweep.get("rows", [])
        ]
        return sweep | {"results": results, "rows": rows}
    return sweep
