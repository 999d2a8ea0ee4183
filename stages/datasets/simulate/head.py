"""The cap, and how currents inside a spherical head reach it."""

from functools import cache

import mne
import numpy as np

from stages.datasets.things_eeg import ThingsEeg

RATE = 1000
RAW_ORDER = """
    Fp1 F3 F7 FT9 FC5 FC1 C3 T7 TP9 CP5 CP1 Pz P3 P7 O1 Oz O2 P4 P8 TP10 CP6 CP2 Cz C4 T8 FT10 FC6 FC2 F4 F8 Fp2
    AF7 AF3 AFz F1 F5 FT7 FC3 FCz C1 C5 TP7 CP3 P1 P5 PO7 PO3 POz PO4 PO8 P6 P2 CPz CP4 TP8 C6 C2 FC4 FT8 F6 F2
    AF4 AF8
""".split()  # noqa: SIM905
POSTERIOR_ROWS = np.flatnonzero(np.isin(RAW_ORDER, ThingsEeg.default_channels))


@cache
def cap() -> dict[str, np.ndarray]:
    """Unit vectors (right, front, up) of the electrodes, by lower-case name."""
    positions = mne.channels.make_standard_montage("easycap-M1").get_positions()["ch_pos"]
    return {name.lower(): position / np.linalg.norm(position) for name, position in positions.items()}


def scalp_maps(positions: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(..., channels): each current dipole's potential in a uniform conductor, against Fz."""
    offsets = np.array([cap()[name.lower()] for name in [*RAW_ORDER, "Fz"]]) - positions[..., None, :]
    potentials = (offsets * moments[..., None, :]).sum(-1) / np.linalg.norm(offsets, axis=-1) ** 3
    return potentials[..., :-1] - potentials[..., -1:]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def posterior_rms(values: np.ndarray, axis: int = 0) -> float:
    return float(np.sqrt(np.mean(np.square(values.take(POSTERIOR_ROWS, axis)))))
