"""The course of training, and the quality of the data behind it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as Canvas

from stages.errors import CaiaError, a_few
from stages.report.blocks import Figure, Table
from stages.report.drawing import draw, short
from stages.report.runs import Run, origin

MOST_NAMED = 10  # lines, after which the colours repeat
CURVES = {"loss": "training loss", "validation_top1": "validation top-1", "validation_mrr": "validation MRR"}


def _legend(canvas: Canvas) -> None:
    lines, names = canvas.axes[0].get_legend_handles_labels()
    if 1 < len(lines) <= MOST_NAMED:
        canvas.legend(lines, names, loc="outside right upper")


def training_figure(title: str, runs: Sequence[Run]) -> Figure:
    runs = [run for run in runs if "loss" in run.model.info["best"]]
    if not runs:
        raise CaiaError("Ridge regression is solved in one step, so it has no curves.")

    def plot(canvas: Canvas) -> None:
        for axes, (measure, label) in zip(canvas.subplots(1, len(CURVES)), CURVES.items(), strict=True):
            for run in runs:
                history, kept = run.model.info["history"], run.model.info["best"]["epoch"]
                epochs, values = ([epoch[name] for epoch in history] for name in ("epoch", measure))
                axes.plot(epochs, values, "o-", markevery=[epochs.index(kept)], linewidth=1.2, label=short(run.name))
            axes.set(xlabel="epoch", ylabel=label)
            axes.locator_params("x", integer=True, nbins=6, min_n_ticks=1)
        _legend(canvas)

    numbers = [
        {"subject": run.name, **epoch, "kept": epoch == run.model.info["best"]}
        for run in runs
        for epoch in run.model.info["history"]
    ]
    caption = (
        "The dot is the epoch that was kept, by its mean reciprocal rank (MRR) on held-out training concepts. "
        "Validation averages as many trials as training does, which is usually fewer than in the test."
    )
    return draw("training", title, caption, numbers, origin(runs), 2.9, plot)


def _one_for_each_recording(runs: Sequence[Run]) -> list[tuple[str, Run]]:
    distinct = list({run.inputs["test"].key: run for run in runs}.values())
    by_subject = len({run.result["subject"] for run in distinct}) == len(distinct)
    return [(run.result["subject"] if by_subject else run.name, run) for run in distinct]


def quality_table(runs: Sequence[Run]) -> Table:
    rows = []
    for name, run in _one_for_each_recording(runs):
        quality = run.inputs["test"].info["quality"]
        trials, reliability = quality["trials"], quality["reliability"]
        dropped = (f"{n:,} {split} ({why})" for split, of in trials.items() for why, n in of["dropped"].items() if n)
        rows.append(
            {"subject": name}
            | {f"{split} trials kept": "{kept:,} of {found:,}".format(**of) for split, of in trials.items()}
            | {"dropped": "; ".join(dropped) or "none"}
            | {kind: a_few(quality[f"{kind}_channels"], 6) or "none" for kind in ("flat", "noisy", "bad")}
            | {
                "peak reliability": f"{reliability['peak']:.2f} at {1000 * reliability['peak_time']:g} ms"
                if reliability
                else "-"
            }
        )
    caption = "Flat and noisy channels were found in the signal. Bad ones were marked in the files or the settings."
    return Table("quality", "Trials and channels", rows, caption)


def reliability_figure(title: str, runs: Sequence[Run]) -> Figure:
    curves = {name: run.inputs["test"].info["quality"]["reliability"] for name, run in _one_for_each_recording(runs)}
    curves = {name: curve for name, curve in curves.items() if curve}
    if not curves:
        raise CaiaError("Too few pictures were shown twice to compare their showings.")

    def plot(canvas: Canvas) -> None:
        axes = canvas.subplots()
        for name, curve in curves.items():
            axes.plot(1000 * np.array(curve["times"]), curve["r"], linewidth=1.2, label=short(name))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(xlabel="time (ms)", ylabel="correlation", xmargin=0)
        _legend(canvas)

    numbers = [
        {"subject": name, "split": curve["split"], "ms": round(1000 * time, 6), "r": r}
        for name, curve in curves.items()
        for time, r in zip(curve["times"], curve["r"], strict=True)
    ]
    splits = " or ".join(sorted({{"train": "training"}.get(curve["split"], "test") for curve in curves.values()}))
    caption = f"The correlation between odd and even showings of what sets each {splits} picture apart from the rest."
    return draw("reliability", title, caption, numbers, origin(runs), 2.6, plot)
