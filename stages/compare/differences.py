"""Paired differences, each with a t interval and a sign-flip permutation test."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special, stats

from stages.compare.methods import Method, on_equal_terms, require_comparable
from stages.evaluate.results import dependence_of, doubts_of, t_interval

RESAMPLES = 2**16  # so the test is exact for up to 16 units


def _mean(differences: np.ndarray, axis: int) -> np.ndarray:
    """Rounded, so that means which are equal on paper tie."""
    return differences.mean(axis).round(12)


def _p_value(differences: np.ndarray) -> float:
    test = stats.permutation_test(
        (differences,), _mean, permutation_type="samples", n_resamples=RESAMPLES, batch=4096, random_state=0
    )
    return float(test.pvalue)


def _holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def _difference(baseline: Method, method: Method, measure: str) -> dict[str, Any]:
    before, after = baseline.scores(measure), method.scores(measure)
    differences = (after - before).round(14)
    mean, p, folds = differences.mean(), _p_value(differences), baseline.runs[0].folds
    widening = dependence_of(folds, folds) ** 0.5 if folds and baseline.unit != "subject" else 1
    low, high = t_interval(mean + widening * (differences - mean), -1.0, 1.0)
    if widening > 1:
        p = float(2 * special.ndtr(special.ndtri(p / 2) / widening))
    return {
        "method": method.name,
        "baseline": baseline.name,
        "measure": measure,
        "method_mean": float(after.mean()),
        "baseline_mean": float(before.mean()),
        "difference": float(mean),
        "low": low,
        "high": high,
        "better": int((differences > 0).sum()),
        "worse": int((differences < 0).sum()),
        "p": p,
    }


def compare(methods: Sequence[Method], topk: Sequence[int], all_pairs: bool) -> dict[str, Any]:
    """Each method against the first, or against every earlier one."""
    for method in methods[1:]:
        require_comparable(methods[0], method)
    methods = on_equal_terms(methods)
    first = methods[0]
    pairs = [pair for pair in combinations(methods, 2) if all_pairs or pair[0] is first]
    found = [_difference(*pair, f"top{k}") for pair in pairs for k in topk]
    corrected = _holm(np.array([each["p"] for each in found]))
    return {
        "unit": first.unit,
        "n": len(first.scores("top1")),
        "subjects": first.subjects,
        "simulated": first.runs[0].simulated,
        "methods": [
            {"name": method.name, "runs": [run.run for run in method.runs]}
            | method.runs[0].model_dump(include={"protocol", "split"})
            | doubts_of([dict(run) for run in method.runs])
            for method in methods
        ],
        "comparisons": [each | {"p_holm": float(p)} for each, p in zip(found, corrected, strict=True)],
    }
