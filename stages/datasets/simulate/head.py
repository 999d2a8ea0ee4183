"""The cap and the helmet, and how currents inside a spherical head reach them."""

from dataclasses import dataclass
from functools import cache

import mne
import numpy as np

from stages.datasets.channels import POSTERIOR_EEG, POSTERIOR_MEG
from stages.datasets.things_meg import RATE as MEG_RATE
from stages.datasets.things_meg import sensor_names

RATE = 1000
RAW_ORDER = """
    Fp1 F3 F7 FT9 FC5 FC1 C3 T7 TP9 CP5 CP1 Pz P3 P7 O1 Oz O2 P4 P8 TP10 CP6 CP2 Cz C4 T8 FT10 FC6 FC2 F4 F8 Fp2
    AF7 AF3 AFz F1 F5 FT7 FC3 FCz C1 C5 TP7 CP3 P1 P5 PO7 PO3 POz PO4 PO8 P6 P2 CPz CP4 TP8 C6 C2 FC4 FT8 F6 F2
    AF4 AF8
""".split()  # noqa: SIM905
POSTERIOR_ROWS = np.flatnonzero(np.isin(RAW_ORDER, POSTERIOR_EEG))
HELMET_RADIUS, HELMET_RIM = 1.25, np.radians(120)  # in head radii; from the top


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Sensors:
    names: list[str]
    positions: np.ndarray  # (right, front, up), in head radii
    posterior: np.ndarray  # rows
    rate: int
    highest_hz: float
    reference: np.ndarray | None = None  # the position of that electrode. MEG has none

    def maps(self, positions: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """(..., channels): each current dipole's potential in a uniform conductor, or its radial magnetic field."""
        points = self.positions if self.reference is None else np.vstack([self.positions, self.reference])
        offsets = points - positions[..., None, :]
        falloff = np.linalg.norm(offsets, axis=-1) ** 3
        if self.reference is None:
            return (np.cross(moments[..., None, :], offsets) * unit(points)).sum(-1) / falloff
        potentials = (offsets * moments[..., None, :]).sum(-1) / falloff
        return potentials[..., :-1] - potentials[..., -1:]

    def posterior_rms(self, values: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(values[self.posterior]))))


@cache
def electrodes() -> dict[str, np.ndarray]:
    """By lower-case name."""
    positions = mne.channels.make_standard_montage("easycap-M1").get_positions()["ch_pos"]
    return {name.lower(): unit(position) for name, position in positions.items()}


@cache
def cap() -> Sensors:
    positions = np.array([electrodes()[name.lower()] for name in RAW_ORDER])
    return Sensors(RAW_ORDER, positions, POSTERIOR_ROWS, RATE, 100, electrodes()["fz"])


@cache
def helmet() -> Sensors:
    """MNE's flat map of the CTF helmet, wrapped back onto a sphere."""
    layout, short = mne.channels.read_layout("CTF275"), [name.partition("-")[0] for name in sensor_names()]
    flat = layout.pos[[layout.names.index(name) for name in short], :2]
    flat = flat - flat.mean(axis=0)
    distance = np.linalg.norm(flat, axis=1, keepdims=True)
    angle = HELMET_RIM * distance / distance.max()
    positions = HELMET_RADIUS * np.hstack([np.sin(angle) * unit(flat), np.cos(angle)])
    return Sensors(sensor_names(), positions, np.flatnonzero(np.isin(short, POSTERIOR_MEG)), MEG_RATE, 40)
