"""One model's bands as a figure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

PLOT = "bands.png"
COLOURS = ["#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00"]  # safe for colour-blind readers


def plot_bands(path: Path, run: Mapping[str, Any], frequencies: np.ndarray, gains: np.ndarray) -> None:
    from matplotlib.figure import Figure

    bands = run["bands"]
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    response, weight, information = figure.subplots(1, 3, width_ratios=[1.6, 1, 1])
    names = [band["name"] + ("" if band["resolved"] else "*") for band in bands]
    for band, name, gain, colour in zip(bands, names, gains, COLOURS, strict=True):
        response.plot(frequencies, gain, color=colour, label=f"{name} {band['peak_hz']:.1f} Hz")
    response.set(title="Measured response", xlabel="frequency (Hz)", ylabel="gain", xlim=(0, min(90, frequencies[-1])))
    response.set_ylim(bottom=0)
    response.legend(frameon=False, loc="upper left", bbox_to_anchor=(0.66, 1))
    weight.bar(names, [band["weight"] for band in bands], color=COLOURS)
    weight.set(title="Learned weight (not importance)", ylabel="softmax weight")
    information.bar(names, [band["information"] - 0.5 for band in bands], bottom=0.5, color=COLOURS)
    information.axhline(0.5, color="black", linestyle="--", linewidth=1)
    information.set(title="Information in the band alone", ylabel="two-way accuracy (chance 0.5)", ylim=(0.4, 1))
    for axes in (response, weight, information):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{run['subject']}, {run['split']}" + (", simulated data" if run["simulated"] else ""))
    if not all(band["resolved"] for band in bands):
        note = f"* not resolved: this window separates only frequencies {run['resolution_hz']:.1f} Hz apart"
        figure.supxlabel(note, fontsize="small")
    figure.savefig(path, dpi=130)
