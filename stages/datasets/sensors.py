"""Which rows of a recording are brain channels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stages.datasets.channels import NOT_BRAIN, plain
from stages.datasets.formats import format_of
from stages.datasets.tables import Table
from stages.datasets.trials import Recording
from stages.errors import CaiaError

if TYPE_CHECKING:
    import mne

RATES = (1, 20_000)
CHANNEL_COLUMNS = {role: [role] for role in ("name", "type", "status")}
# THINGS-MEG calls its sensors OTHER, so that leaves the recording's own type standing.
BRAIN_TYPE = re.compile(r"eeg|meg(?!ref).*|other|", re.IGNORECASE)


def describe(path: Path, info: "mne.Info", sensors: str | None) -> dict[str, Any]:
    """What all kinds of recording have: the rate, and the brain channels of one kind."""
    names, types = info.ch_names, info.get_channel_types()
    kinds = {"meg": ("mag", "grad"), "eeg": ("eeg",)}
    rows = {
        kind: [row for row, name in enumerate(names) if types[row] in among and not NOT_BRAIN.search(plain(name))]
        for kind, among in kinds.items()
    }
    chosen = rows[sensors] if sensors else rows["meg"] or rows["eeg"]
    if not chosen:
        raise CaiaError(
            f"{path} has no {(sensors or 'eeg or meg').upper()} channels, only {', '.join(sorted(set(types)))}. "
            "Check the file and --sensors."
        )
    if not RATES[0] <= info["sfreq"] <= RATES[1]:
        raise CaiaError(f"{path} is sampled at {info['sfreq']:g} Hz. caia reads {RATES[0]} to {RATES[1]:,} Hz.")
    channels = {names[row]: row for row in chosen}
    return {"path": path, "release": format_of(path), "rate": info["sfreq"], "channels": channels, "info": info}


def with_sidecar(recording: Recording, listed: Path) -> Recording:
    """Apply the types and bad channels of a BIDS channels.tsv."""
    path = recording.path
    table = Table.read(listed, CHANNEL_COLUMNS)
    rows = [row for row in zip(*map(table.text, CHANNEL_COLUMNS), strict=True) if row[0] in recording.channels]
    others = {name for name, kind, _ in rows if not BRAIN_TYPE.fullmatch(kind)}
    recording.info["bads"] = sorted({*recording.info["bads"], *(row[0] for row in rows if row[2].lower() == "bad")})
    channels = {name: row for name, row in recording.channels.items() if name not in others}
    if not channels:
        raise CaiaError(f"{listed} gives no channel of {path.name} the type EEG or MEG. Correct its type column.")
    return replace(recording, channels=channels)
