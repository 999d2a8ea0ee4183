"""EEG or MEG epochs as responses: every channel at every time is one column."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stages.datasets.channels import CTF_SENSOR, plain
from stages.datasets.fmri.pixels import PictureFiles
from stages.datasets.fmri.study import Part, Study, check_size
from stages.datasets.trials import SPLITS
from stages.preprocess.artifact import read_epochs
from stages.reconstruct.prepare.build import write_study
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.workspace.artifact import Job

MEG_SENSOR = re.compile(rf"{CTF_SENSOR.pattern}|meg\d+")
RECORDED = ("dataset", "release", "simulated", "channels", "window", "sfreq", "repetitions", "whitener")


def build_from_epochs(job: Job, files: Mapping[str, str], fit: str, settings: PrepareSettings) -> dict[str, Any]:
    """`files` gives the path of each image id."""
    epochs, number_of = job.inputs["epochs"], {image: number for number, image in enumerate(sorted(files))}
    picture, parts = PictureFiles([files[image] for image in number_of], fit), dict[str, Part]()
    for split in SPLITS:
        read = read_epochs(epochs, split, epochs.info["channels"])
        rows = read.signals.reshape(len(read.signals), -1)
        check_size(*rows.shape, epochs.path)
        numbers = np.array([number_of[image] for image in read.images.tolist()])
        parts[split] = Part(rows.astype(np.float32, copy=False), read.images, numbers, picture)
    released = ["The release was whitened with its test trials."] if epochs.info["whitener_saw_test"] else []
    is_meg = any(MEG_SENSOR.fullmatch(plain(name)) for name in epochs.info["channels"])
    facts = {name: epochs.info[name] for name in RECORDED} | {"modality": "MEG" if is_meg else "EEG"}
    return write_study(job, Study(parts, facts, [*epochs.info["cautions"], *released]), settings)
