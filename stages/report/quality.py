"""The quality of the data behind the models."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as Canvas

from stages.errors import CaiaError, a_few
from stages.report.blocks import Figure, Table
from stages.report.drawing import draw, line_legend, short
from stages.report.runs import Run, origin
from stages.report.wording import reliability, training_reliability


def _one_for_each_recording(runs: Sequence[Run]) -> list[tuple[str, Run]]:
    distinct = list({run.inputs["test"].key: run for run in runs}.values())
    by_subject = len({run.result["subject"] for run in distinct}) == len(distinct)
    return [(run.result["subject"] if by_subject else run.name, run) for run in distinct]


def quality_table(runs: Sequence[Run]) -> Table:
    rows = []
    for name, run in _one_for_each_recording(runs):
        quality = run.inputs["test"].info["quality"]
        trials, halves = quality["trials"], training_reliability(quality)
        dropped = (f"{n:,} {split} ({why})" for split, of in trials.items() for why, n in of["dropped"].items() if n)
        rows.append(
            {"subject": name}
            | {f"{split} trials kept": "{kept:,} of {found:,}".format(**of) for split, of in trials.items()}
            | {"dropped": "; ".join(dropped) or "none"}
            | {kind: a_few(quality[f"{kind}_channels"], 6) or "none" for kind in ("flat", "noisy", "bad")}
            | {"peak reliability": reliability(halves) if halves else "-"}
        )
    caption = "Flat and noisy channels were found in the signal. Bad ones were marked in the files or the settings."
    return Table("quality", "Trials and channels", rows, caption)


def reliability_figure(title: str, runs: Sequence[Run]) -> Figure:
    qualities = {name: run.inputs["test"].info["quality"] for name, run in _one_for_each_recording(runs)}
    curves = {name: curve for name, quality in qualities.items() if (curve := training_reliability(quality))}
    if not curves:
        raise CaiaError("Too few training pictures were shown twice to compare their showings.")
    if all(len(curve["times"]) == 1 for curve in curves.values()):
        raise CaiaError("These responses have no time axis. The table above gives their reliability.")

    def plot(canvas: Canvas) -> None:
        axes = canvas.subplots()
        for name, curve in curves.items():
            axes.plot(1000 * np.array(curve["times"]), curve["r"], linewidth=1.2, label=short(name))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(xlabel="time (ms)", ylabel="correlation", xmargin=0)
        line_legend(canvas)

    numbers = [
        {"subject": name, "split": curve["split"], "ms": round(1000 * time, 6), "r": r}
        for name, curve in curves.items()
        for time, r in zip(curve["times"], curve["r"], strict=True)
    ]
    caption = "The correlation between odd and even showings of what sets each training picture apart from the rest."
    return draw("reliability", title, caption, numbers, origin(runs), 2.6, plot)
