"""Projectors, bad channels and the reference. All are linear, so MNE applied to an identity matrix gives their sum."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import mne
import numpy as np

from stages.datasets.caps import montage_of
from stages.datasets.channels import NOT_BRAIN, matched, plain
from stages.datasets.trials import Recording
from stages.errors import CaiaError
from stages.preprocess.selection import rows_of, shared_channels
from stages.preprocess.settings import PreprocessSettings

log = logging.getLogger("caia")

HEAD_CENTRE = (0.0, 0.0, 0.04)  # metres; where there are no head points to fit a sphere to
FEWEST_NEIGHBOURS = 4


def bad_channels(recordings: Sequence[Recording], settings: PreprocessSettings) -> list[str]:
    """Those that the settings or any of the files mark, as the first recording spells them."""
    names = recordings[0].channels
    marked = {name for given in settings.bad_channels for name in matched([given], names).values()}
    for info in (recording.info for recording in recordings if recording.info and recording.info["bads"]):
        marked |= {name for name, there in matched(names, info.ch_names).items() if there in info["bads"]}
    return [name for name in names if name in marked]


def info_of(recording: Recording) -> mne.Info:
    """Made up from the channel names, if the file has none."""
    if recording.info is not None:
        return recording.info
    name_of = {row: name for name, row in recording.channels.items()}
    names = [name_of.get(row, f"row {row}") for row in range(max(name_of) + 1)]
    return mne.create_info(names, recording.rate, ["eeg" if name in recording.channels else "misc" for name in names])


def _placed_in(info: mne.Info, recording: Recording) -> list[str]:
    return [name for name, row in recording.channels.items() if np.nan_to_num(info["chs"][row]["loc"][:3]).any()]


def _with_positions(recording: Recording) -> mne.Info:
    """A copy of its info. If the file gives no positions, they are those of its cap, where that is certain."""
    info = info_of(recording).copy()
    electrodes = [info.ch_names[row] for row in mne.pick_types(info, eeg=True, exclude=())]
    if not _placed_in(info, recording) and (cap := montage_of(electrodes)):
        montage, spelling = mne.channels.make_standard_montage(cap), {plain(name): name for name in electrodes}
        montage.rename_channels(lambda name: spelling.get(plain(name), name))
        info.set_montage(montage, on_missing="ignore", verbose="error")
    return info


def _lost(placed: Collection[str], bad: Collection[str]) -> list[str]:
    has_neighbours = len(set(placed) - set(bad)) >= FEWEST_NEIGHBOURS
    return [name for name in bad if name not in placed or not has_neighbours]


def beyond_repair(recording: Recording, bad: Collection[str]) -> list[str]:
    """The bad channels that have no known position, or too few neighbours."""
    return _lost(_placed_in(_with_positions(recording), recording), bad) if bad else []


def _interpolate(identity: Any, recording: Recording, shared: list[str], bad: list[str]) -> list[str]:
    """Returns the bad channels that are beyond repair."""
    usable = [name for name in _placed_in(identity.info, recording) if name in shared]
    if (lost := _lost(usable, bad)) == bad:
        return lost
    try:
        origin = mne.bem.fit_sphere_to_headshape(identity.info, units="m")[1]
    except (ValueError, RuntimeError):
        origin = HEAD_CENTRE
    from stages.datasets.recordings import reading  # slow to import

    with reading(recording.path):
        identity.interpolate_bads(origin=origin, exclude=[name for name in identity.ch_names if name not in usable])
    return lost


def _electrodes(identity: Any) -> dict[str, int]:
    """The rows that may be a reference. BioSemi's mastoids are among its EXG rows."""
    return {
        name: row
        for row, (name, type_) in enumerate(zip(identity.ch_names, identity.get_channel_types(), strict=True))
        if plain(name).startswith("exg") or (type_ in ("eeg", "misc") and not NOT_BRAIN.search(plain(name)))
    }


def _project(identity: Any, recording: Recording, bad: list[str], rereferenced: bool) -> None:
    if rereferenced:  # as in MNE, a new reference replaces an average that is still to be applied
        projectors = enumerate(identity.info["projs"])
        identity.del_proj([at for at, each in projectors if "Average EEG" in each["desc"] and not each["active"]])
    # A trigger row that is typed as EEG, or a wild sensor, would spread to every channel.
    sensors = (identity.ch_names[row] for row in mne.pick_types(identity.info, True, True, ref_meg=False, exclude=()))
    identity.info["bads"] = bad + [name for name in sensors if name not in recording.channels]
    identity.apply_proj()


def mixing(
    recording: Recording, peers: Sequence[Recording], names: Sequence[str], settings: PreprocessSettings
) -> tuple[np.ndarray, Any]:
    """The rows to read, and the matrix that makes the named channels from them, or None if they are those.

    `peers` share a whitener, which would amplify any direction that its training trials lost and other trials kept.
    So they also share their bad channels, and interpolate and average only over the channels that all have.
    """
    rows, bad = rows_of(names, recording.channels, recording), bad_channels([recording, *peers], settings)
    projects = recording.info is not None and not all(projector["active"] for projector in recording.info["projs"])
    if not (bad or projects or settings.reference):
        return rows, None
    info = _with_positions(recording) if bad else info_of(recording).copy()
    identity = mne.io.RawArray(np.eye(len(info.ch_names)), info)
    is_eeg = identity.get_channel_types()[rows[0]] == "eeg"
    if settings.reference and not is_eeg:
        raise CaiaError(f"{recording.path} is MEG, which has no reference electrode. Leave out --reference.")
    if projects:
        _project(identity, recording, bad, bool(settings.reference))
    identity.info["bads"] = bad
    shared = shared_channels([recording, *peers])
    lost = _interpolate(identity, recording, shared, bad) if bad else []
    if lost:
        log.warning(
            "warning: cannot interpolate %s in %s without positions and good neighbours; set to zero",
            " ".join(lost),
            recording.path.name,
        )
    if settings.reference:
        chosen: Sequence[str] = settings.reference
        if [name.lower() for name in chosen] == ["average"]:
            chosen = [name for name in shared if name not in lost] or lost
        electrodes = rows_of(chosen, _electrodes(identity), recording, "reference")
        references = [identity.ch_names[row] for row in dict.fromkeys(electrodes.tolist())]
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
