"""Which responses a result is for. Scores from different layouts, scans or voxels cannot be compared."""

from collections.abc import Mapping
from typing import Any

ORIGIN = ("layout", "scans", "roi")


def origin_of(info: Mapping[str, Any]) -> dict[str, Any]:
    """Only raw NSD has scans and a region."""
    return {name: info.get(name) for name in ORIGIN}


def origin_in_words(info: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in origin_of(info).items() if value)


def is_as_published(info: Mapping[str, Any]) -> bool:
    """Whether these are the voxels and trials of the NSD papers."""
    raw = info["layout"] == "raw" and info["scans"] in (37, 40) and info["roi"] == "nsdgeneral"
    return (raw or info["layout"] == "brain-diffuser") and not info["simulated"]
