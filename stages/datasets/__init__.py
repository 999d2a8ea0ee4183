"""Readers of published data sets. Each turns its files into the same `Trials`."""

from collections.abc import Callable

from stages.datasets.settings import SourceSettings
from stages.datasets.things_eeg import ThingsEeg
from stages.datasets.trials import Source

DATASETS: dict[str, Callable[[SourceSettings], Source]] = {"things-eeg": ThingsEeg}
