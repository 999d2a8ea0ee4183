"""Reads a quality artifact. Its figures are in `info`; each picture's value is in the array `SET_METRIC`."""

import numpy as np

from stages.reconstruct.metrics.protocols import METRICS
from stages.workspace.arrays import GROUP, read_array
from stages.workspace.artifact import Artifact


def sets_in(pictures: Artifact) -> list[str]:
    """The sets of pictures in a redrawn or refined artifact, the baseline first."""
    return [name for name in ("unfiltered", "filtered") if (pictures.path / GROUP / name).is_dir()]


def read_values(quality: Artifact, name: str) -> tuple[list[str], dict[str, np.ndarray]]:
    """The image ids, and one set's values for each metric that was computed."""
    computed = [metric for metric in METRICS if metric not in quality.info["not_computed"]]
    values = {metric: read_array(quality.path, f"{name}_{metric}") for metric in computed}
    return read_array(quality.path, "image").tolist(), values
