"""Where the information is: the score lost without each time window, channel and band."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from stages.datasets.channels import site
from stages.evaluate.results import t_interval
from stages.model.ranks import Ranks
from stages.report.blocks import Figure
from stages.report.drawing import BLUE, draw
from stages.report.runs import Run, origin
from stages.report.scalp import about_places, plot_channels
from stages.workspace.arrays import read_array

DESCRIPTIVE = (
    "These removals are computed on the test data, and are descriptive: they show what the trained model relies on, "
    "not all that the signal holds. Settings chosen by them would make the test score optimistic."
)
MEASURES = ("mrr", "top1", "top5")
LOST = "MRR lost"

Loss = dict[str, Any]


def _losses(runs: Sequence[Run]) -> list[Loss]:
    """The mean over subjects. The interval is across them, or for one subject across the queries."""
    parts: dict[tuple[str, str], Loss] = {}
    lost: dict[tuple[str, str], dict[str, dict[int | None, list[np.ndarray]]]] = {}
    for run in runs:
        artifact = run.artifact("removal")
        ranks = Ranks(read_array(artifact.path, "better"), read_array(artifact.path, "tied"), len(run.digests))
        scores = np.stack([ranks.reciprocal(), ranks.top(1), ranks.top(5)], axis=1)[..., run.scored.ranks.has_rival]
        for part, remaining in zip(artifact.info["parts"][1:], scores[1:], strict=True):
            key = part["kind"], site(part["name"])
            parts.setdefault(key, part)
            by_fold = lost.setdefault(key, {}).setdefault(run.result["subject"], {})
            by_fold.setdefault(run.fold, []).append(scores[0] - remaining)
    rows = []
    for key, part in parts.items():
        subjects = [np.hstack([np.mean(seeds, axis=0) for seeds in folds.values()]) for folds in lost[key].values()]
        values = subjects[0] if len(subjects) == 1 else np.stack([each.mean(1) for each in subjects], axis=1)
        means = {f"{measure}_lost": mean for measure, mean in zip(MEASURES, values.mean(1).tolist(), strict=True)}
        low, high = t_interval(values[0], -1, 1)
        rows.append(part | means | {"mrr_lost_low": low, "mrr_lost_high": high, "subjects": len(subjects)})
    return rows


def _bars(axes: Axes, rows: Sequence[Loss], places: np.ndarray, widths: np.ndarray | float) -> None:
    axes.bar(places, [row["mrr_lost"] for row in rows], widths, color=BLUE)
    axes.vlines(places, [row["mrr_lost_low"] for row in rows], [row["mrr_lost_high"] for row in rows], "black", lw=0.9)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_ylabel(LOST)


def removal_figure(title: str, name: str, runs: Sequence[Run]) -> Figure:
    """The runs are of one method."""
    losses = _losses(runs)
    windows, channels, bands = ([row for row in losses if row["kind"] == kind] for kind in ("time", "channel", "band"))
    names = [row["name"] for row in channels]

    def plot(canvas: Canvas) -> None:
        *others, scalp = canvas.subplots(1, 3 if windows else 1, squeeze=False)[0]
        plot_channels(scalp, names, np.array([row["mrr_lost"] for row in channels]), LOST, signed=True)
        scalp.set_title("Without a channel")
        if not windows:
            return
        in_time, by_band = others
        by_band.sharey(in_time)
        starts, stops = (np.array([row[end] for row in windows]) for end in ("start", "stop"))
        _bars(in_time, windows, (starts + stops) / 2, 0.92 * (stops - starts))
        in_time.set(title="Without a time window", xlabel="time (ms)")
        _bars(by_band, bands, np.arange(len(bands)), 0.8)
        by_band.set_xticks(range(len(bands)), ["{name}\n{start:g}-{stop:g}".format(**row) for row in bands], size=8)
        by_band.set(title="Without a band", xlabel="Hz")

    across = "subjects" if len({run.result["subject"] for run in runs}) > 1 else "queries"
    who = runs[0].name if len(runs) == 1 else f"The mean of {len(runs)} models"
    caption = (
        f"{who}. In turn, each part of the test signals is replaced by the mean training response. The figure shows "
        f"the loss in mean reciprocal rank (MRR), from {np.mean([run.result['mrr'] for run in runs]):.3f} with nothing "
        f"removed; the CSV also has top-1 and top-5. Lines are 95% intervals across {across}. "
        f"A part that others can stand in for loses little, and whitening mixes the channels. {about_places(names)}"
    )
    return draw(name, title, caption, losses, f"{origin(runs)}; test set, descriptive", 3.1, plot)
