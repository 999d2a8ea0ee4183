"""Scores as table lines, for the page and for sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

from stages.reconstruct.metrics.protocols import METRICS

Figures = Mapping[str, Any]

NOT_COMPUTED = "n/c"
SEEN = "SEEN IN TRAINING: test pictures also occur in training, so these scores do not show that new ones are redrawn."
READING = f"Two-way scores have a chance level of 0.5. {NOT_COMPUTED}: not computed."
UNLIKE = "Published rows are quoted, not run here. They are for the Natural Scenes Dataset, after diffusion"


def data_of(info: Figures) -> str:
    return ("SIMULATED" if info["simulated"] else "real") + ", SEEN IN TRAINING" * info["seen_in_training"]


def cells(figures: Figures, metrics: Sequence[str]) -> dict[str, str]:
    def cell(name: str) -> str:
        return "-" if name not in figures else NOT_COMPUTED if figures[name] is None else f"{figures[name]:.3f}"

    return {
        METRICS[name].title + " (lower wins)" * (not METRICS[name].higher_is_better): cell(name) for name in metrics
    }
