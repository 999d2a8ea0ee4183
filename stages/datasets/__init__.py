"""Readers of data sets. Each turns its files into the same `Trials`."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stages.datasets.settings import SourceSettings
    from stages.datasets.trials import Source

# Each is MODULE:CLASS in this package. They are named, because they import the settings that check these names.
DATASETS = {
    "things-eeg": "things_eeg:ThingsEeg",
    "things-meg": "things_meg:ThingsMeg",
    "things-eeg1": "things_eeg1:ThingsEeg1",
    "bids": "bids:Bids",
    "custom": "custom:Custom",
}


def open_source(settings: "SourceSettings") -> "Source":
    return pkgutil.resolve_name(f"stages.datasets.{DATASETS[settings.dataset]}")(settings)
