"""One value for each channel: a scalp map where the names tell the places, and otherwise bars."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stages.datasets.caps import STANDARD_MONTAGE, montage_of
from stages.datasets.channels import plain
from stages.report.drawing import BLUE, short

FEWEST_PLACED, PLACED_SHARE = 4, 0.8  # a few names such as A1 or C3 also occur in caps that are merely numbered
HEAD_RADIUS = 0.095
MOST_LABELS = 24


def _caps(channels: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Places seen from above, in a head of that radius."""
    montage = mne.channels.make_standard_montage(STANDARD_MONTAGE)
    info = mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)
    points = np.array([channel["loc"][:3] for channel in info["chs"]])
    # The centre of the sphere that fits them best; then the angle from the top becomes the distance from the middle.
    points -= np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], np.square(points).sum(1))[0][:3]
    across = np.linalg.norm(points[:, :2], axis=1, keepdims=True)
    flat = points[:, :2] / across * np.arctan2(across, points[:, 2:]) / (np.pi / 2) * HEAD_RADIUS
    if montage_of(channels) == STANDARD_MONTAGE:
        yield dict(zip(map(plain, montage.ch_names), flat, strict=True))
    for helmet in ("CTF275", "Vectorview-all"):
        layout = mne.channels.read_layout(helmet)
        flat = layout.pos[:, :2] - (layout.pos[:, :2].min(0) + layout.pos[:, :2].max(0)) / 2
        yield dict(zip(map(plain, layout.names), flat / np.linalg.norm(flat, axis=1).max() * HEAD_RADIUS, strict=True))


@cache
def places_of(channels: tuple[str, ...]) -> dict[int, np.ndarray]:
    """By channel number; empty if no standard cap or helmet has these names."""
    for cap in _caps(channels):
        # T3 and T7, for example, are one place, and a map can hold only one value there.
        found = {tuple(cap[plain(name)].round(5)): row for row, name in enumerate(channels) if plain(name) in cap}
        if len(found) >= max(FEWEST_PLACED, PLACED_SHARE * len(channels)):
            places = np.array(list(found))
            if np.linalg.svd(places - places.mean(0), compute_uv=False)[1] > 0.05 * HEAD_RADIUS:  # not in one line
                return dict(zip(found.values(), places, strict=True))
    return {}


def about_places(channels: Sequence[str]) -> str:
    placed = len(places_of(tuple(channels)))
    if not placed:
        return "Channels are bars, because their names give too few standard places for a scalp map."
    lacking = f" {len(channels) - placed} without one are only in the CSV." if placed < len(channels) else ""
    return f"The scalp is seen from above, nose up, with each sensor at the standard place for its name.{lacking}"


def plot_channels(axes: Axes, channels: Sequence[str], values: np.ndarray, label: str, signed: bool = False) -> None:
    places = places_of(tuple(channels))
    if not places:
        axes.bar(range(len(channels)), values, color=BLUE)
        ticks = range(0, len(channels), math.ceil(len(channels) / MOST_LABELS))
        axes.set_xticks(ticks, [short(channels[tick], 12) for tick in ticks], rotation=90, fontsize=7)
        axes.set_ylabel(label)
        return
    reach = max(float(np.abs(values).max()), 1e-9)
    drawn, _ = mne.viz.plot_topomap(
        values[list(places)],
        np.array(list(places.values())),
        axes=axes,
        show=False,
        sphere=HEAD_RADIUS,
        cmap="RdBu_r" if signed else "viridis",
        vlim=(-reach, reach) if signed else (None, None),
        extrapolate="local",  # nothing is drawn where nothing was measured
        contours=0,
        res=128,
    )
    axes.figure.colorbar(drawn, ax=axes, shrink=0.7, label=label, ticks=MaxNLocator(4))
