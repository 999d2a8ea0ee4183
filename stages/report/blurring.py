"""A picture, its saliency, both blurred copies and the attention between them (the paper's figure 4)."""

import math

import numpy as np
from matplotlib.figure import Figure as Canvas

from stages.errors import CaiaError
from stages.model.architecture import BLENDS
from stages.report.blocks import Figure
from stages.report.drawing import draw, short
from stages.report.runs import Run, origin
from stages.workspace.arrays import read_array

FINEST_LISTED = 14  # a map of pixels goes into the CSV as the means of this many regions a side


def _regions(values: np.ndarray, side: int) -> np.ndarray:
    """(pictures, side, side) means. The regions overlap by a pixel where they do not divide the picture."""
    size = values.shape[1]
    spans = [slice(size * at // side, math.ceil(size * (at + 1) / side)) for at in range(side)]
    return np.array([[values[:, down, across].mean((1, 2)) for across in spans] for down in spans]).transpose(2, 0, 1)


def blur_figure(title: str, run: Run) -> Figure:
    fusion = run.settings["fusion"]
    if fusion not in (*BLENDS, "centre", "saliency"):
        raise CaiaError(f"This model's fusion, '{fusion}', uses neither a saliency map nor the blur pair.")
    internals = run.artifact("internals")
    queries, caption = internals.info["examples"], f"{run.name}, evenly spaced test pictures. "
    saliency, pairs = run.pictures("saliency", "saliency", queries), run.pictures("saliency", "pair", queries)
    columns = {"saliency": saliency, "saliency blur": pairs[:, 0].transpose(0, 2, 3, 1)}
    columns["centre blur"] = pairs[:, 1].transpose(0, 2, 3, 1)
    try:
        columns = {"picture": run.pictures("thumbnails", "thumbnail", queries)} | columns
    except CaiaError:
        caption += "The picture files are gone, so only their copies are shown. "
    shares = read_array(internals.path, "share") if internals.info["blends"] else None
    if shares is None:
        caption += f"There is no attention map, because this model always takes the {fusion} blur."
    else:
        caption += "The map is the saliency blur's share of the blend: blue leans to it, and red to the centre blur. "
        caption += "It follows the signal recorded for that picture." if fusion == "attention" else "It is fixed."

    def plot(canvas: Canvas) -> None:
        grid = canvas.subplots(len(queries), len(columns) + (shares is not None), squeeze=False)
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for column, (heading, pictures) in zip(grid.T, columns.items(), strict=False):
            column[0].set_title(heading)
            for axes, picture in zip(column, pictures, strict=True):
                axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
        for axes, query in zip(grid[:, 0], queries, strict=True):
            axes.set_ylabel(short(run.concepts[query], 20))
        if shares is not None:
            reach = max(float(np.abs(shares - 0.5).max()), 0.01)
            for axes, share, picture in zip(grid[:, -1], shares, next(iter(columns.values())), strict=True):
                limits = {"vmin": 0.5 - reach, "vmax": 0.5 + reach, "extent": (0, 1, 1, 0)}
                drawn = axes.imshow(share, cmap="RdBu", interpolation="nearest", **limits)
                axes.imshow(np.atleast_3d(picture).mean(2), cmap="gray", alpha=0.25, extent=(0, 1, 1, 0))
            grid[0, -1].set_title("attention" if fusion == "attention" else "blend")
            canvas.colorbar(drawn, ax=grid[:, -1], shrink=0.5, aspect=30, label="share of the saliency blur")

    side = 4 if shares is None else min(shares.shape[1], FINEST_LISTED)
    maps = {"saliency": _regions(saliency / 255, side)} | ({} if shares is None else {"share": _regions(shares, side)})
    numbers = [
        {"image": run.scored.candidates[queries[example]], "row": row, "column": column}
        | {name: values[example, row, column] for name, values in maps.items()}
        for example, row, column in np.ndindex(len(queries), side, side)
    ]
    return draw("blur", title, caption, numbers, origin([run]), 0.5 + 1.75 * len(queries), plot)
