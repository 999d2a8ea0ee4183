"""How much of each band the filter passes."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import PercentFormatter

from stages.report.blocks import Block, LeftOut
from stages.report.drawing import BLUE, GREY, draw

SCORED_AGAINST = {
    "yardstick": "Gains were learned on held-out training pictures, against their unfiltered latents. A gain scales "
    "back a band's predictions where they overshoot. It does not measure what the responses carry: a band can be "
    "predicted through others.",
    "poster": "Gains were learned with the poster's loss, which also falls when the filter empties the pictures. "
    "They do not show what the responses carry.",
}


def pass_through(info: Mapping[str, Any], filter_rows: int) -> Block:
    title = f"{info['subject']}: pass-through of each band"
    if not info["bands"]:
        return LeftOut(title, "No filter was fitted. Run 'caia reconstruct fit --bands 8'.")
    edges = np.array(info["band_edges"])

    def plot(canvas: Canvas) -> None:
        gains, shares = canvas.subplots(1, 2, sharex=True, width_ratios=[3, 2])
        middles, width = (edges[1:] + edges[:-1]) / 2, 0.9 * edges[1]
        bars = gains.bar(middles, info["gains"], width, color=BLUE)
        if info["bands"] <= 16:
            gains.bar_label(bars, fmt="%.2f", fontsize=8, padding=2)
        gains.set(ylim=(0, 1.1), xlim=(0, edges[-1]), title="Gain: 0 blocks a band, 1 passes it")
        shares.bar(middles, info["band_shares"], width, color=GREY)
        shares.set(title="Share of the training pictures' variance")
        shares.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for axes in (gains, shares):
            axes.set(xlabel="spatial frequency (cycles a picture)")

    numbers = [
        {"band": band + 1, "from": low, "to": high, "gain": info["gains"][band], "share": info["band_shares"][band]}
        for band, (low, high) in enumerate(pairwise(info["band_edges"]))
    ]
    caption = SCORED_AGAINST[info["loss"]] if info["learned"] else "These gains were given, not learned."
    if info["learned"]:
        caption += f" They come from {filter_rows:,} of {info['n_train']:,} training rows (--filter-rows)."
        caption += " Fewer rows make a weaker regressor, which tends to lower them." * (filter_rows < info["n_train"])
    origin = f"{'simulated' if info['simulated'] else 'real'} data"
    return draw(
        f"bands-{info['subject']}", title, caption + " The mean colour always passes.", numbers, origin, 3, plot
    )
