"""How brain and picture vectors lie to each other (the paper's figures 3, 6 and 9)."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure as Canvas

from stages.report.blocks import Figure
from stages.report.drawing import BLUE, GREEN, GREY, ORANGE, draw, short
from stages.report.runs import Run, origin
from stages.workspace.arrays import read_array

MOST_PANELS, PANELS_IN_A_ROW = 12, 4


class _Similarities:
    def __init__(self, run: Run) -> None:
        scores = run.scored.scores.astype(float)
        rivals = np.isfinite(run.scored.among_rivals) & ~np.eye(len(scores), dtype=bool)
        matched, others = scores.diagonal()[rivals.any(1)], scores[rivals]
        reach = NormalDist().inv_cdf((1 + run.settings["confidence"]) / 2) * matched.std(ddof=1)
        self.run, self.bounds = run, (matched.mean() - reach, matched.mean() + reach)
        self.edges = np.histogram_bin_edges(scores, 10 + round(1.5 * len(scores) ** 0.5))
        self.matched, self.others = (np.histogram(each, self.edges)[0] for each in (matched, others))
        self.outside = int((np.abs(matched - matched.mean()) > reach).sum())


def similarity_figure(title: str, runs: Sequence[Run]) -> Figure:
    found = [_Similarities(run) for run in runs]
    shown = found[:MOST_PANELS]
    rows = math.ceil(len(shown) / PANELS_IN_A_ROW)

    def plot(canvas: Canvas) -> None:
        for at, each in enumerate(shown):
            axes = canvas.add_subplot(rows, math.ceil(len(shown) / rows), at + 1)
            for counts, colour, label in (
                (each.others, GREY, "other pictures"),
                (each.matched, BLUE, "the picture seen"),
            ):
                axes.stairs(100 * counts / counts.sum(), each.edges, fill=True, color=colour, alpha=0.6, label=label)
            for bound, label in zip(each.bounds, ("bounds", "_unlisted"), strict=True):
                axes.axvline(bound, color=ORANGE, linestyle="--", linewidth=1.2, label=label)
            loss = "with" if each.run.settings["boundary"] and "loss" in each.run.model.info["best"] else "no"
            axes.set_title(f"{short(each.run.name, 32)}\n{each.outside} outside; {loss} boundary loss", size=9)
            axes.set(xlabel="score", ylabel="pairs (%)")
        canvas.legend(*canvas.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)

    numbers = [
        {"subject": each.run.name, "from": each.edges[at], "to": each.edges[at + 1], "matched": each.matched[at]}
        | {"others": each.others[at], "lower_bound": each.bounds[0], "upper_bound": each.bounds[1]}
        for each in found
        for at in range(len(each.matched))
    ]
    levels = " or ".join(dict.fromkeys(f"{run.settings['confidence']:.0%}" for run in runs))
    caption = (
        f"Each test signal against its own picture, and against its rivals. The bounds hold {levels} of a normal "
        "distribution fitted to these matched pairs. In training, the boundary loss pulls back the pairs outside "
        "such bounds."
    ) + f" The CSV has the other {len(found) - len(shown)} models." * (len(found) > len(shown))
    return draw("similarity", title, caption, numbers, origin(runs), 1 + 2.1 * rows, plot)


def embedding_figure(title: str, run: Run) -> Figure:
    internals, ranks = run.artifact("internals"), np.where(run.scored.ranks.has_rival, run.scored.ranks.rank(), np.nan)
    brain, pictures = (read_array(internals.path, name) for name in ("brain", "picture"))

    def plot(canvas: Canvas) -> None:
        left, middle, right = canvas.subplots(1, 3, sharex=True, sharey=True)
        angles = np.arctan2(pictures[:, 1], pictures[:, 0])
        for axes, points, marker, heading in ((left, brain, "o", "Brain"), (right, pictures, "s", "Pictures")):
            axes.scatter(
                *points.T, 22, angles, marker=marker, cmap="twilight", vmin=-np.pi, vmax=np.pi, ec="#444", lw=0.3
            )
            axes.set_title(heading)
        for own, colour, label, alpha in (
            (ranks > 1, ORANGE, "top-1 wrong", 0.45),
            (ranks == 1, GREEN, "top-1 right", 1),
        ):
            links = list(np.stack([brain[own], pictures[own]], axis=1))
            middle.add_collection(LineCollection(links, colors=colour, linewidths=0.7, alpha=alpha, label=label))
            for points, marker in ((brain, "o"), (pictures, "s")):
                middle.scatter(*points[own].T, 12, colour, marker=marker, alpha=alpha, linewidths=0)
        middle.set_title("Both, with each pair joined")
        canvas.legend(loc="outside upper center", ncols=2)
        left.set_ylabel("second axis")
        for axes in (left, middle, right):
            axes.set(xlabel="first axis", xticks=[], yticks=[])

    numbers = [
        {"image": image, "rank": ranks[at]}
        | {"brain_x": brain[at, 0], "brain_y": brain[at, 1], "picture_x": pictures[at, 0], "picture_y": pictures[at, 1]}
        for at, image in enumerate(run.scored.candidates)
    ]
    caption = (
        f"{run.name}: the test set on the first two principal axes of both sets of vectors. "
        f"The axes hold {internals.info['plane_variance']:.0%} of the variance, and are found without knowing which "
        "vectors match. Each set is centred and scaled to fill them. Left and right, a signal has its picture's "
        "colour, so aligned spaces show the same pattern."
    )
    return draw("embeddings", title, caption, numbers, origin([run]), 3.8, plot)
