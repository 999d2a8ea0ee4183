"""Score matrices to the figures that are reported, each with chance and a 95% interval."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from stages.datasets.stored import open_npy
from stages.errors import CaiaError
from stages.model.ranks import Ranks
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact

TAIL = 0.025
TOPK = (1, 5)  # what sweeps, comparisons and reports give
USUAL_WAYS = (2, 10, 50, 100, 200, 500, 1000)
ALIKE = ("dataset", "split", "preset", "method", "protocol", "simulated")  # others are never pooled


@dataclass(frozen=True)
class Scored:
    about: Mapping[str, Any]
    scores: np.ndarray
    ranks: Ranks
    candidates: list[str]  # query i's right answer is candidate i

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> "Scored":
        scores = read_array(artifact.path, "scores")
        return cls(artifact.info, scores, Ranks.of(scores), read_array(artifact.path, "image").tolist())

    @classmethod
    def from_file(cls, path: Path) -> "Scored":
        scores = np.asarray(open_npy(path))
        is_matrix = scores.dtype.kind in "biuf" and scores.ndim == 2
        if not is_matrix or not len(scores) or scores.shape[1] < max(2, len(scores)):
            raise CaiaError(
                f"{path} holds {scores.dtype} of shape {scores.shape}. Save a matrix of numbers with a row per "
                "query, a column per candidate, and the right answers on the diagonal."
            )
        unknown = dict.fromkeys(["dataset", "subject", "split", "preset", "method", "seed", "simulated"])
        about = {"run": path.name, **unknown, "protocol": "external"}
        return cls(about, scores, Ranks.of(scores, str(path)), [str(number) for number in range(scores.shape[1])])

    def per_query(self) -> list[dict[str, Any]]:
        run = label_of(self.about)
        return [
            run | {"image": self.candidates[query], "rank": float(rank), "best_guess": self.candidates[guess]}
            for query, (rank, guess) in enumerate(zip(self.ranks.rank(), self.scores.argmax(1), strict=True))
        ]


def label_of(result: Mapping[str, Any]) -> dict[str, Any]:
    """What every row of a CSV carries."""
    return {name: result.get(name) for name in ("run", "subject", "preset", "protocol", "simulated")}


def ways_in(result: Mapping[str, Any]) -> list[int]:
    return [int(name.removeprefix("way")) for name in result if re.fullmatch(r"way\d+", name)]


def _measures(ranks: Ranks, topk: Sequence[int], ways: Sequence[int]) -> dict[str, np.ndarray]:
    tops, wins = {f"top{k}": ranks.top(k) for k in topk}, {f"way{n}": ranks.among(n) for n in ways}
    return tops | {"mean_rank": ranks.rank(), "mrr": ranks.reciprocal()} | wins


def _binomial_interval(hits: float, total: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    low = special.betaincinv(hits, total - hits + 1, TAIL) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, total - hits, 1 - TAIL) if hits < total else 1.0
    return float(low), float(high)


def t_interval(values: np.ndarray, lowest: float, highest: float) -> tuple[float, float]:
    if len(values) < 2:
        return lowest, highest
    margin = special.stdtrit(len(values) - 1, 1 - TAIL) * values.std(ddof=1) / np.sqrt(len(values))
    return float(max(lowest, values.mean() - margin)), float(min(highest, values.mean() + margin))


def _bounds(measure: str, candidates: int) -> tuple[float, float]:
    return (1.0, float(candidates)) if measure == "mean_rank" else (0.0, 1.0)


def figures_of(ranks: Ranks, topk: Sequence[int], ways: Sequence[int] | None = None) -> dict[str, Any]:
    """Ranks may be (groups of trials, queries). A query counts once, however many groups asked it."""
    queries, candidates = ranks.tied.shape[-1], ranks.candidates
    if ways is None:
        ways = [n for n in USUAL_WAYS if n <= candidates]
    if wrong := [n for n in ways if not 2 <= n <= candidates]:
        raise CaiaError(f"ways cannot be {wrong[0]}: there are {candidates} candidates. Give 2 to {candidates}.")
    chance = _measures(Ranks.by_chance(candidates), topk, ways)
    result = {"n_queries": queries, "n_candidates": candidates, "chance": 1 / candidates}
    for name, of_groups in _measures(ranks, topk, ways).items():
        values = of_groups.reshape(-1, queries).mean(0)
        result |= {name: float(values.mean()), f"{name}_chance": float(chance[name][0])}
        if name.startswith("top"):
            result[f"{name}_p"] = float(special.bdtrc(int(values.sum() + 1e-9) - 1, queries, chance[name][0]))
        if name.startswith(("top", "way")):
            interval = _binomial_interval(values.sum(), queries)
        else:
            interval = t_interval(values, *_bounds(name, candidates))
        result[f"{name}_low"], result[f"{name}_high"] = interval
    return result


def summarise(scored: Scored, topk: Sequence[int], ways: Sequence[int] | None = None) -> dict[str, Any]:
    return {**scored.about, **figures_of(scored.ranks, topk, ways), "ranks": scored.ranks.rank().tolist()}


def mean_of(results: Sequence[Mapping[str, Any]], topk: Sequence[int]) -> dict[str, Any] | None:
    """The mean over subjects, or None for results that answer different questions.

    Its interval is the wider of the one across subjects and the one from the queries behind them.
    """
    if len({tuple(result[name] for name in ALIKE) for result in results}) > 1:
        return None
    subjects = list(dict.fromkeys(result["subject"] for result in results))

    def by_subject(name: str) -> np.ndarray:
        return np.array([np.mean([r[name] for r in results if r["subject"] == subject]) for subject in subjects])

    mean = {name: results[0][name] for name in ALIKE} | {"n_subjects": len(subjects)}
    mean |= {name: float(by_subject(name).mean()) for name in ("n_candidates", "chance")}
    ways = [f"way{n}" for n in ways_in(results[0]) if all(f"way{n}" in result for result in results)]
    for name in [*(f"top{k}" for k in topk), "mean_rank", "mrr", *ways]:
        values = by_subject(name)
        below, above = (np.linalg.norm(by_subject(f"{name}_{end}") - values) / len(values) for end in ("low", "high"))
        low, high = values.mean() - below, values.mean() + above
        if len(subjects) > 1:
            across = t_interval(values, *_bounds(name, max(result["n_candidates"] for result in results)))
            low, high = min(low, across[0]), max(high, across[1])
        figures = {
            "": values.mean(),
            "_chance": by_subject(f"{name}_chance").mean(),
            "_low": low,
            "_high": high,
        }
        mean |= {name + suffix: float(figure) for suffix, figure in figures.items()}
    return mean
