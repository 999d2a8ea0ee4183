"""Readers of data sets. Each turns its files into the same `Trials`."""

from collections.abc import Callable

from stages.datasets.bids import Bids
from stages.datasets.custom import Custom
from stages.datasets.settings import SourceSettings
from stages.datasets.things_eeg import ThingsEeg
from stages.datasets.things_eeg1 import ThingsEeg1
from stages.datasets.things_meg import ThingsMeg
from stages.datasets.trials import Source

DATASETS: dict[str, Callable[[SourceSettings], Source]] = {
    "things-eeg": ThingsEeg,
    "things-meg": ThingsMeg,
    "things-eeg1": ThingsEeg1,
    "bids": Bids,
    "custom": Custom,
}
