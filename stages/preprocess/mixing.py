"""Projectors, bad channels and the reference. All are linear, so MNE applied to an identity matrix gives their sum."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from stages.datasets.channels import plain
from stages.datasets.trials import Recording
from stages.errors import CaiaError
from stages.preprocess.selection import rows_of
from stages.preprocess.settings import PreprocessSettings

log = logging.getLogger("caia")

STANDARD_MONTAGE = "colin27_1005"
HEAD_CENTRE = (0.0, 0.0, 0.04)  # metres; where there are no head points to fit a sphere to
FEWEST_NEIGHBOURS = 4


def bad_channels(recording: Recording, settings: PreprocessSettings) -> list[str]:
    marked = {plain(name) for name in [*settings.bad_channels, *(recording.info["bads"] if recording.info else [])]}
    return [name for name in recording.channels if plain(name) in marked]


def _identity(recording: Recording) -> Any:
    import mne

    info = recording.info
    if info is None:
        name_of = {row: name for name, row in recording.channels.items()}
        names = [name_of.get(row, f"row {row}") for row in range(max(name_of) + 1)]
        info = mne.create_info(
            names, recording.rate, ["eeg" if name in recording.channels else "misc" for name in names]
        )
    return mne.io.RawArray(np.eye(len(info.ch_names)), info.copy())


def _interpolate(identity: Any, recording: Recording, bad: list[str], is_eeg: bool) -> list[str]:
    """Returns the bad channels that have no known position, or too few neighbours."""
    import mne

    def placed() -> list[str]:
        positions = {name: identity.info["chs"][row]["loc"][:3] for name, row in recording.channels.items()}
        return [name for name, position in positions.items() if np.nan_to_num(position).any()]

    if is_eeg and not placed():
        montage = mne.channels.make_standard_montage(STANDARD_MONTAGE)
        spelling = {plain(name): name for name in recording.channels}
        montage.rename_channels(lambda name: spelling.get(plain(name), name))
        identity.set_montage(montage, on_missing="ignore")
    usable = placed()
    if len(set(usable) - set(bad)) < FEWEST_NEIGHBOURS or not set(usable) & set(bad):
        return bad
    origin = "auto" if is_eeg and len(identity.info["dig"] or []) > FEWEST_NEIGHBOURS + 3 else HEAD_CENTRE
    identity.interpolate_bads(origin=origin, exclude=[name for name in identity.ch_names if name not in usable])
    return [name for name in bad if name not in usable]


def mixing(recording: Recording, names: Sequence[str], settings: PreprocessSettings) -> tuple[np.ndarray, Any]:
    """The rows to read, and the matrix that makes the named channels from them, or None if they are those."""
    rows, bad = rows_of(names, recording.channels, recording), bad_channels(recording, settings)
    projects = recording.info is not None and not all(projector["active"] for projector in recording.info["projs"])
    if not (bad or projects or settings.reference):
        return rows, None
    identity = _identity(recording)
    is_eeg = identity.get_channel_types()[rows[0]] == "eeg"
    if settings.reference and not is_eeg:
        raise CaiaError(f"{recording.path} is MEG, which has no reference electrode. Leave out --reference.")
    identity.info["bads"] = bad
    if projects:
        identity.apply_proj()
    lost = _interpolate(identity, recording, bad, is_eeg) if bad else []
    if lost:
        log.warning(
            "warning: cannot interpolate %s in %s without positions; set to zero", " ".join(lost), recording.path.name
        )
    if settings.reference:
        every_row = {name: row for row, name in enumerate(identity.ch_names)}
        is_average = [name.lower() for name in settings.reference] == ["average"]
        chosen = [name for name in recording.channels if name not in lost] if is_average else settings.reference
        references = [identity.ch_names[row] for row in rows_of(chosen, every_row, recording, "reference")]
        if set(references) & set(lost):
            raise CaiaError(f"The reference of {recording.path} is a bad channel. Choose another --reference.")
        identity.info["bads"] = []
        identity.set_eeg_reference(references, ch_type="eeg")
    matrix = identity.get_data()
    matrix[[recording.channels[name] for name in lost]] = 0
    read = np.flatnonzero(matrix[rows].any(axis=0))
    if not len(read):
        raise CaiaError(
            f"Nothing is left of the chosen channels of {recording.path}. Check --bad-channels and --reference."
        )
    return read, matrix[np.ix_(rows, read)]
