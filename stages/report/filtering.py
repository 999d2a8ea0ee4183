"""The signal before and after the band filter (the paper's figures 5 and 12), and the bands' weights (10 and 11)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as Canvas

from stages.bands.plot import COLOURS
from stages.errors import CaiaError
from stages.model.wavelets import BANDS
from stages.report.blocks import Figure
from stages.report.drawing import BLUE, GREY, draw, short
from stages.report.runs import Run, origin
from stages.report.scalp import about_places, plot_channels
from stages.workspace.arrays import read_array

STAGES = ("before", "after")
DECIBELS_SHOWN = 70


def signal_figure(title: str, run: Run) -> Figure:
    shape, channels = run.model.info["architecture"], run.model.info["channels"]
    if not shape["bands"] and not shape["static_filter"]:
        raise CaiaError("This model has no band filter: its encoder reads the signal as it is.")
    path, times = run.artifact("internals").path, 1000 * read_array(run.inputs["test"].path, "time")
    responses, frequencies, power, sizes = (
        read_array(path, name) for name in ("response", "frequency", "power", "rms")
    )
    decibels = 10 * np.log10(power.clip(1e-30))

    def plot(canvas: Canvas) -> None:
        grid = canvas.subplots(2, 3, width_ratios=[1.1, 1.1, 1])
        for (in_time, spectrum, scalp), at in zip(grid, range(2), strict=True):
            for axes, along, lines in ((in_time, times, responses[at]), (spectrum, frequencies, decibels[at])):
                axes.plot(along, lines.T, color=BLUE, linewidth=0.7, alpha=max(0.1, min(0.7, 10 / len(channels))))
                axes.margins(x=0)
            in_time.set(title=f"Signal {STAGES[at]}", xlabel="time (ms)", ylabel="amplitude (a.u.)")
            spectrum.set(title=f"Spectrum {STAGES[at]}", xlabel="frequency (Hz)", ylabel="power (dB)")
            spectrum.set_ylim(max(decibels.min(), decibels.max() - DECIBELS_SHOWN) - 3, decibels.max() + 3)
            plot_channels(scalp, channels, sizes[at], "RMS (a.u.)")
            scalp.set_title(f"Channels {STAGES[at]}")

    panels = {"signal": (times, responses), "spectrum": (frequencies, decibels), "rms": ([""], sizes[:, :, None])}
    numbers = [
        {"panel": panel, "channel": channel, "ms_or_hz": place, "before": before, "after": after}
        for panel, (along, values) in panels.items()
        for row, channel in enumerate(channels)
        for place, before, after in zip(along, *values[:, row], strict=True)
    ]
    caption = (
        f"{run.name}, one line for each channel, averaged over the test pictures. The signal is the model's input: "
        f"scaled, and whitened if the epochs were. The spectra share one scale. {about_places(channels)}"
    )
    return draw("signal", title, caption, numbers, origin([run]), 5.2, plot)


def band_figure(title: str, runs: Sequence[Run]) -> Figure:
    runs = [run for run in runs if run.model.info["architecture"]["bands"]]
    if not runs:
        raise CaiaError("No model here has learnable bands.")
    bands = [run.artifact("bands").info["bands"] for run in runs]
    weights, information = (
        np.array([[band[name] for band in own] for own in bands]) for name in ("weight", "information")
    )

    def plot(canvas: Canvas) -> None:
        left, right = canvas.subplots(1, 2, width_ratios=[1.7, 1])
        for at, (band, colour) in enumerate(zip(BANDS, COLOURS, strict=True)):
            left.bar(np.arange(len(runs)) + 0.16 * (at - 2), weights[:, at], 0.15, color=colour, label=band)
            right.scatter(at + np.linspace(-0.2, 0.2, len(runs) + 2)[1:-1], information[:, at], 24, colour, zorder=3)
        left.axhline(1 / len(BANDS), color="black", linestyle=":", linewidth=1)
        turned = {"rotation": 30, "ha": "right"} if sum(len(run.name) for run in runs) > 64 else {}
        left.set_xticks(range(len(runs)), [short(run.name) for run in runs], **turned)
        left.set(title="Learned weight", ylabel="softmax weight", ylim=(0, 1.25 * weights.max()))
        left.legend(ncols=len(BANDS), loc="upper center")
        right.hlines(information.mean(0), np.arange(len(BANDS)) - 0.3, np.arange(len(BANDS)) + 0.3, GREY)
        right.axhline(0.5, color="black", linestyle=":", linewidth=1)
        right.set_xticks(range(len(BANDS)), BANDS)
        right.set(title="Information in the band alone", ylabel="two-way accuracy")

    numbers = [
        {"subject": run.name, "run": run.model.key} | band for run, own in zip(runs, bands, strict=True) for band in own
    ]
    caption = (
        "A weight is not importance, because the layer behind it can undo it; the dotted line marks equal weights. "
        "Information is the accuracy of a ridge regression on that band alone, on held-out training concepts, with a "
        "point for each model and chance dotted."
    )
    if blurred := [band for band in BANDS if any(row["name"] == band and not row["resolved"] for row in numbers)]:
        caption += f" The window is too short to tell these from a neighbour: {', '.join(blurred)}."
    return draw("bands", title, caption, numbers, origin(runs), 3.2, plot)
