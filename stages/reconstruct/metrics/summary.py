"""Values of single pictures to the figures that are reported."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from stages.evaluate.results import t_interval
from stages.reconstruct.metrics.measure import Judge, Values
from stages.reconstruct.metrics.networks import weights_of
from stages.reconstruct.metrics.protocols import METRICS


def _figures(values: Values, differences: bool = False) -> dict[str, float | None]:
    """Each metric's mean, and its 95% interval over pictures as METRIC_low and METRIC_high."""
    figures: dict[str, float | None] = {}
    for name, metric in METRICS.items():
        low, high = metric.bounds
        bounds = (low - high, high - low) if differences else (low, high)
        found = (float(np.mean(values[name])), *t_interval(values[name], *bounds)) if name in values else [None] * 3
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))
    return figures


def _by_pairs(values: Values, rivals: np.ndarray) -> Values:
    """Weigh two-way scores by their wrong pictures, or always drawing a repeated picture would beat chance."""
    weighed = dict(values)
    for name, each in values.items():
        if METRICS[name].kind == "two-way" and np.ptp(rivals):
            mean = np.average(each, weights=rivals)
            weighed[name] = mean + (each - mean) * rivals / rivals.mean()
    return weighed


def summarise(judge: Judge, values: Mapping[str, Values], protocol: str, networks: Mapping[str, str]) -> dict[str, Any]:
    """`networks` has the digest of each one that ran. Every set is compared with each earlier one."""
    first, files = next(iter(values.values())), weights_of(protocol)
    values = {name: _by_pairs(each, judge.wrong.sum(1)) for name, each in values.items()}
    return {
        "protocol": protocol,
        "n_pictures": len(first["ssim"]),
        "own_size": judge.own_size,
        "networks": {network: {"file": files[network].name, "digest": digest} for network, digest in networks.items()},
        "not_computed": {
            name: f"the weights folder has no {files[metric.network].name}"
            if metric.network and metric.network not in networks
            else "identification needs at least two different seen pictures"
            for name, metric in METRICS.items()
            if name not in first
        },
        "cautions": [],
        "results": {name: _figures(each) for name, each in values.items()},
        "differences": {
            f"{later} - {earlier}": _figures({m: values[later][m] - values[earlier][m] for m in first}, True)
            for earlier, later in combinations(values, 2)
        },
    }
