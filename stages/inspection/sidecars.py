"""Describes BIDS tables that have come without their recordings."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.datasets.folders import walk
from stages.datasets.tables import SUFFIXES, Table, wanted_columns
from stages.workspace.files import read_json

MOST_TABLES = 12
COLUMNS = {"kind": ["trialtype", "isteststim", "type", "exclude", "split"], "image": wanted_columns()["image"]}


def _rate(table: Path) -> float | None:
    for kind in ("eeg", "meg"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return float(
                read_json(table.with_name(f"{table.name.rpartition('_')[0]}_{kind}.json"))["SamplingFrequency"]
            )
    return None


def _described(path: Path) -> dict[str, Any]:
    table = Table.read(path, COLUMNS)
    kinds = Counter(table.text("kind")).most_common() if "kind" in table else []
    return {
        "path": str(path),
        "rows": len(table),
        "counts": {f"{table.name_of('kind')} {kind or 'n/a'}": count for kind, count in kinds},
        "images": len(set(table.text("image")) - {""}),
        "sfreq": _rate(path),
    }


def describe_tables(path: Path) -> list[dict[str, Any]]:
    paths = [folder / name for folder, _, names in walk(path, lambda _: True) for name in names] or [path]
    tables = [each for each in paths if each.name.lower().endswith(SUFFIXES)]
    return [_described(table) for table in tables[:MOST_TABLES]]
