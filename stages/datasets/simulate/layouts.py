"""The writer of each data set's layouts."""

from collections.abc import Callable
from pathlib import Path

from stages.datasets.simulate.eeg2_layouts import write_things_eeg
from stages.datasets.simulate.experiment import Subject
from stages.datasets.simulate.lab_layouts import write_bids, write_custom, write_things_eeg1
from stages.datasets.simulate.meg_layouts import write_things_meg

# Each calls its last argument once for every recording day.
WRITERS: dict[str, Callable[[Path, Subject, Callable[[], object]], None]] = {
    "things-eeg": write_things_eeg,
    "things-meg": write_things_meg,
    "things-eeg1": write_things_eeg1,
    "bids": write_bids,
    "custom": write_custom,
}
