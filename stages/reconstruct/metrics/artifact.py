"""Reads a quality artifact. Its figures are in `info`; each picture's value is in the array `SET_METRIC`."""

from collections.abc import Mapping

import numpy as np
import zarr

from stages.reconstruct.metrics.protocols import METRICS
from stages.workspace.arrays import GROUP, open_array, read_array
from stages.workspace.artifact import Artifact


def sets_in(pictures: Artifact) -> list[str]:
    """The sets of pictures in a redrawn or refined artifact, the baseline first."""
    return [name for name in ("unfiltered", "filtered") if (pictures.path / GROUP / name).is_dir()]


def all_sets(parts: Mapping[str, Artifact]) -> dict[str, zarr.Array]:
    """Those of the 'redrawn' artifact and of any 'refined' one, under the names that their scores have."""
    return {
        prefix + name: open_array(parts[stage].path, name)
        for stage, prefix in (("redrawn", ""), ("refined", "refined_"))
        if stage in parts
        for name in sets_in(parts[stage])
    }


def read_values(quality: Artifact, name: str) -> tuple[list[str], dict[str, np.ndarray]]:
    """The image ids, and one set's values for each metric that was computed."""
    computed = [metric for metric in METRICS if metric not in quality.info["not_computed"]]
    values = {metric: read_array(quality.path, f"{name}_{metric}") for metric in computed}
    return read_array(quality.path, "image").tolist(), values
