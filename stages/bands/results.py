"""Several models' bands as one table."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any


def mean_bands(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each figure's mean over the models. A band is resolved only if it is in all of them."""
    means = []
    for bands in zip(*(run["bands"] for run in runs), strict=True):
        figures = {
            name: fmean(band[name] for band in bands) for name, value in bands[0].items() if isinstance(value, float)
        }
        neighbours = list(dict.fromkeys(name for band in bands for name in band["unresolved_from"]))
        means.append({"name": bands[0]["name"], **figures, "resolved": not neighbours, "unresolved_from": neighbours})
    return means


def band_rows(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        {name: value for name, value in run.items() if name != "bands"} | band for run in runs for band in run["bands"]
    ]
