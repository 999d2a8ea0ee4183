"""Figures in one style, as PNG and SVG, whatever the user's matplotlib settings are."""

import io
import warnings
from collections.abc import Callable

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure as Canvas

from stages.report.blocks import Figure
from stages.report.spreadsheet import Rows

WIDTH, DPI = 10, 150  # inches
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#8A9099"  # safe for colour-blind readers
MOST_NAMED = 10  # lines, after which the colours repeat
STYLE = {
    "text.parse_math": False,  # a $ in a name is only a $
    "svg.fonttype": "none",
    "svg.hashsalt": "caia",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def short(name: str, limit: int = 28) -> str:
    """A user's name as a label. SVG cannot hold control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in name)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def line_legend(canvas: Canvas) -> None:
    lines, names = canvas.axes[0].get_legend_handles_labels()
    if 1 < len(lines) <= MOST_NAMED:
        canvas.legend(lines, names, loc="outside right upper")


def evenly_spaced(count: int, limit: int) -> np.ndarray:
    """At most `limit` of `count` rows, so that none is picked for its looks."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def draw(
    name: str, title: str, caption: str, numbers: Rows, origin: str, height: float, plot: Callable[[Canvas], object]
) -> Figure:
    """`origin`, such as 'simulated data', is written on the figure and in each row of its numbers."""
    png, svg = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG and the CSV still have it
        canvas = Canvas((WIDTH, height), DPI, layout="constrained")
        plot(canvas)
        canvas.supxlabel(origin, x=0.995, ha="right", fontsize=8, color="#555B66")
        canvas.savefig(png, format="png", pil_kwargs={"compress_level": 4})
        canvas.set_layout_engine("none")  # laying it out again would take as long as drawing it
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    return Figure(name, title, caption, png.getvalue(), svg.getvalue(), [{**row, "origin": origin} for row in numbers])
