"""Which rows of a recording are brain channels."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stages.datasets.caps import STANDARD_MONTAGE, names_in
from stages.datasets.channels import NOT_BRAIN, matched, plain
from stages.datasets.formats import format_of
from stages.datasets.tables import Table
from stages.datasets.trials import Recording
from stages.errors import CaiaError, a_few

if TYPE_CHECKING:
    import mne

RATES = (1, 20_000)
CHANNEL_COLUMNS = {role: [role] for role in ("name", "type", "status", "units")}
# THINGS-MEG calls its sensors OTHER, so that leaves the recording's own type standing.
BRAIN_TYPE = re.compile(r"eeg|meg(?!ref).*|other|", re.IGNORECASE)
VOLTS = re.compile(r"(|[mnu\N{MICRO SIGN}]|milli|micro|nano)v(olts?)?", re.IGNORECASE)


class Listed(NamedTuple):
    """A row of channels.tsv."""

    name: str
    kind: str
    status: str
    unit: str

    @property
    def is_bad(self) -> bool:
        return self.status.lower() == "bad"

    @property
    def is_brain(self) -> bool:
        return bool(BRAIN_TYPE.fullmatch(self.kind))


def _in_other_units(units: Mapping[str, str]) -> dict[str, str]:
    """Where some rows are in volts, the others are no electrodes. One with a standard name may just lack its unit."""
    others = [name for name, unit in units.items() if not VOLTS.fullmatch(unit)]
    if len(others) == len(units):
        return {}
    return {name: "not in volts" for name in others if plain(name) not in names_in(STANDARD_MONTAGE)}


def describe(
    path: Path, info: "mne.Info", sensors: str | None, units: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """What all kinds of recording have: the rate, and the brain channels of one kind. `units` are the header's."""
    names, types, units = info.ch_names, info.get_channel_types() if info.ch_names else [], units or {}
    stated = {name: units[name] for name, kind in zip(names, types, strict=True) if kind == "eeg" and name in units}
    left_out = _in_other_units(stated) | {
        name: "named as another signal" for name in names if NOT_BRAIN.search(plain(name))
    }
    kinds = {"meg": ("mag", "grad"), "eeg": ("eeg",)}
    rows = {
        kind: [row for row, name in enumerate(names) if types[row] in among and name not in left_out]
        for kind, among in kinds.items()
    }
    chosen = rows[sensors] if sensors else rows["meg"] or rows["eeg"]
    if not chosen:
        wanted, found = (sensors or "eeg or meg").upper(), ", ".join(sorted(set(types))) or "events"
        raise CaiaError(f"{path} has no {wanted} channels, only {found}. Check the file and --sensors.")
    if not RATES[0] <= info["sfreq"] <= RATES[1]:
        raise CaiaError(f"{path} is sampled at {info['sfreq']:g} Hz. caia reads {RATES[0]} to {RATES[1]:,} Hz.")
    channels = {names[row]: row for row in chosen}
    # What the file itself gives another type surprises nobody.
    kept = {types[row] for row in chosen}
    left_out = {
        name: left_out[name] for name, kind in zip(names, types, strict=True) if name in left_out and kind in kept
    }
    about = {"path": path, "release": format_of(path), "rate": info["sfreq"], "info": info}
    return about | {"channels": channels, "left_out": left_out}


def with_sidecar(recording: Recording, listed: Path) -> Recording:
    """Apply the types, units and bad channels of a BIDS channels.tsv."""
    path, table = recording.path, Table.read(listed, CHANNEL_COLUMNS)
    table.require("name")
    rows = [Listed(*row) for row in zip(*map(table.text, CHANNEL_COLUMNS), strict=True) if row[0]]
    own = matched((row.name for row in rows), recording.info.ch_names)
    strays, unlisted = [row for row in rows if row.name not in own], sorted(recording.channels.keys() - own.values())
    if unlisted and (ruling := [row.name for row in strays if row.is_bad or not row.is_brain]):
        raise CaiaError(
            f"{listed} rules out {a_few(ruling)}, but {path.name} has no such channel, and the table has no row for "
            f"{a_few(unlisted)}. Spell the names in the table as the recording does."
        )
    known = {own[row.name]: row for row in rows if own.get(row.name) in recording.channels}
    others = _in_other_units({name: row.unit for name, row in known.items() if row.unit and row.kind.lower() == "eeg"})
    others |= {name: f"of type {row.kind} in channels.tsv" for name, row in known.items() if not row.is_brain}
    recording.info["bads"] = sorted({*recording.info["bads"], *(name for name, row in known.items() if row.is_bad)})
    channels = {name: row for name, row in recording.channels.items() if name not in others}
    if not channels:
        raise CaiaError(f"{listed} gives no channel of {path.name} the type EEG or MEG. Correct its type column.")
    caution = f"channels.tsv lists channels that its recording lacks: {a_few((row.name for row in strays), 12)}."
    cautions = (*recording.cautions, *[caution] * bool(strays))
    return replace(recording, channels=channels, left_out={**recording.left_out, **others}, cautions=cautions)
