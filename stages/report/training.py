"""The course of training."""

from collections.abc import Sequence

from matplotlib.figure import Figure as Canvas

from stages.errors import CaiaError
from stages.report.blocks import Figure
from stages.report.drawing import draw, line_legend, short
from stages.report.runs import Run, origin

CURVES = {"loss": "training loss", "validation_top1": "validation top-1", "validation_mrr": "validation MRR"}


def training_figure(title: str, runs: Sequence[Run]) -> Figure:
    runs = [run for run in runs if "loss" in run.model.info["best"]]
    if not runs:
        raise CaiaError("This model is solved in one step, so it has no curves.")

    def plot(canvas: Canvas) -> None:
        for axes, (measure, label) in zip(canvas.subplots(1, len(CURVES)), CURVES.items(), strict=True):
            for run in runs:
                history, kept = run.model.info["history"], run.model.info["best"]["epoch"]
                epochs, values = ([epoch[name] for epoch in history] for name in ("epoch", measure))
                axes.plot(epochs, values, "o-", markevery=[epochs.index(kept)], linewidth=1.2, label=short(run.name))
            axes.set(xlabel="epoch", ylabel=label)
            axes.locator_params("x", integer=True, nbins=6, min_n_ticks=1)
        line_legend(canvas)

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
