"""Score matrices to the figures that are reported, each with chance and a 95% interval, and to a verdict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from stages.datasets.stored import open_npy
from stages.errors import CaiaError
from stages.evaluate.protocol import as_now_named, protocol_of
from stages.evaluate.shares import TAIL, Share
from stages.model.ranks import Ranks
from stages.workspace.arrays import GROUP, read_array
from stages.workspace.artifact import Artifact

TOPK = (1, 5)  # what sweeps, comparisons and reports give
USUAL_WAYS = (2, 10, 50, 100, 200, 500, 1000)
# Results that differ in any of these are never averaged.
ALIKE = ("dataset", "split", "preset", "method", "protocol", "blocked", "simulated", "folds", "missing_folds")


def stored_blocks(artifact: Artifact) -> np.ndarray | None:
    """Each test picture's block, if the design is blocked."""
    return read_array(artifact.path, "block") if (artifact.path / GROUP / "block").is_dir() else None


@dataclass(frozen=True)
class Scored:
    """One model's scores. A result is made from a list of these: one, or one for each fold."""

    about: Mapping[str, Any]
    scores: np.ndarray
    ranks: Ranks
    candidates: list[str]  # query i's right answer is candidate i
    parts: Mapping[str, Ranks] = field(default_factory=dict)  # their weights are in about["parts"]

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> "Scored":
        path, names, blocks = artifact.path, artifact.info.get("parts") or (), stored_blocks(artifact)
        scores = read_array(path, "scores")
        parts = {name: Ranks.of(read_array(path, f"scores_{name}"), blocks=blocks) for name in names}
        about, images = as_now_named(artifact.info), read_array(path, "image").tolist()
        return cls(about, scores, Ranks.of(scores, blocks=blocks), images, parts)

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

    @property
    def among_rivals(self) -> np.ndarray:
        """The scores, with minus infinity for a candidate that the query is not ranked against."""
        blocks = self.ranks.blocks
        return self.scores if blocks is None else np.where(np.equal.outer(blocks, blocks), self.scores, -np.inf)

    def per_query(self, result: Mapping[str, Any]) -> list[dict[str, Any]]:
        """A row for each query that counts towards the `result`."""
        run = label_of(result) | {name: self.about[name] for name in ("run", "fold") if name in self.about}
        ranks, sizes, guesses = self.ranks.rank().tolist(), self.ranks.sizes.tolist(), self.among_rivals.argmax(1)
        return [
            run
            | {"image": self.candidates[query], "rank": ranks[query], "best_guess": self.candidates[guesses[query]]}
            | {"n_candidates": sizes[query]}
            for query in np.flatnonzero(self.ranks.has_rival)
        ]


def label_of(result: Mapping[str, Any]) -> dict[str, Any]:
    """What every row of a CSV carries."""
    label = {name: result.get(name) for name in ("run", "subject", "preset", "protocol", "simulated")}
    return label | {name: result[name] for name in ("folds", "missing_folds") if result.get(name)} | doubts_of([result])


def doubts_of(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What a figure inherits from the results behind it. Of external scores, nothing is known."""
    if any(result["protocol"] == "external" for result in results):
        return {}
    return {
        "whitener_saw_test": any(result.get("whitener_saw_test") for result in results),
        "cautions": list(dict.fromkeys(caution for result in results for caution in result.get("cautions", ()))),
    }


def as_row(result: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a result for a CSV. A part's figures get columns such as `linear_top1`."""
    nested = ("ranks", "hits", "contests", "parts", "by_repetitions", "confusions")
    parts = {f"{part}_{name}": each[name] for part, each in result.get("parts", {}).items() for name in each}
    return {name: result[name] for name in result if name not in nested} | parts


def ways_in(result: Mapping[str, Any]) -> list[int]:
    return [int(name.removeprefix("way")) for name in result if re.fullmatch(r"way\d+", name)]


def t_interval(values: np.ndarray, lowest: float, highest: float) -> tuple[float, float]:
    if len(values) < 2:
        return lowest, highest
    margin = special.stdtrit(len(values) - 1, 1 - TAIL) * values.std(ddof=1) / np.sqrt(len(values))
    return float(max(lowest, values.mean() - margin)), float(min(highest, values.mean() + margin))


def _t_tail(excess: np.ndarray) -> float:
    """Return the one-sided p-value of Student's t for a mean above 0."""
    error = max(1e-12, excess.std(ddof=1) / np.sqrt(len(excess)))
    return float(special.stdtr(len(excess) - 1, -excess.mean() / error))


def _credits(ranks: Ranks, topk: Sequence[int], ways: Sequence[int]) -> dict[str, np.ndarray]:
    tops, wins = {f"top{k}": ranks.top(k) for k in topk}, {f"way{n}": ranks.among(n) for n in ways}
    return tops | {"mrr": ranks.reciprocal()} | wins


def _figures(name: str, share: Share, interval: tuple[float, float]) -> dict[str, float]:
    figures = {"": share.mean, "_chance": share.chance, "_low": interval[0], "_high": interval[1], "_n": share.n}
    return {name + suffix: figure for suffix, figure in figures.items()}


def _concluded(figures: Mapping[str, Any], mean_rank: float, chance_rank: float, tail: float) -> dict[str, Any]:
    """Add the mean rank and the verdict. Both follow from 2-way accuracy, whose one-sided p-value is `tail`."""
    # These points lie on one line, unless the queries differ in their number of candidates.
    way2, rank = zip(
        *sorted([(0, 2 * chance_rank - 1), (0.5, chance_rank), (figures["way2"], mean_rank), (1, 1)]), strict=True
    )
    low, high = np.interp([figures["way2_high"], figures["way2_low"]], way2, rank).tolist()
    above = tail < TAIL
    return {
        **figures,
        **{"mean_rank": mean_rank, "mean_rank_chance": chance_rank, "mean_rank_low": low, "mean_rank_high": high},
        "p": min(1.0, 2 * tail),  # doubled, so that p < 0.05 exactly when the 95% interval lies above chance
        "above_chance": above,
        "verdict": "above chance" if above else "not above chance",
    }


def dependence_of(scored: int, folds: int | None) -> float:
    """Return the factor on the variance of a mean over `scored` of the folds.

    If two pictures have alike noise by luck, each helps the other: once as a query, and once in training. Pooling
    every fold counts that luck twice, which doubles the variance.
    """
    return 1 + (scored - 1) / (folds - 1) if folds else 1.0


def figures_of(
    ranks: Sequence[Ranks], topk: Sequence[int], ways: Sequence[int] | None = None, folds: int | None = None
) -> dict[str, Any]:
    """Pool the queries of these ranks, which are one model's or those of some of the `folds`.

    Each may be (groups of trials, queries). A query counts once, however many groups asked it.
    """
    is_blocked = any(each.blocks is not None for each in ranks)
    dependence, ranks = dependence_of(len(ranks), folds), [part for each in ranks for part in each.by_size()]
    queries, sizes = [each.tied.shape[-1] for each in ranks], [each.candidates for each in ranks]
    fewest = min(sizes)
    if wrong := [n for n in ways or () if not 2 <= n <= fewest]:
        some = "some queries have only" if is_blocked else "there are"
        raise CaiaError(f"ways cannot be {wrong[0]}: {some} {fewest} candidates. Give 2 to {fewest}.")
    ways = sorted({2, *(ways or (n for n in USUAL_WAYS if n <= fewest))})

    def pooled(values: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([each.reshape(-1, count).mean(0) for each, count in zip(values, queries, strict=True)])

    def over_queries(values: Sequence[float]) -> float:
        return float(np.dot(values, np.divide(queries, sum(queries))))

    earned = [_credits(each, topk, ways) for each in ranks]
    guessed = [_credits(Ranks(np.arange(size), np.ones(size, int), size), topk, ways) for size in sizes]
    figures = {"n_queries": sum(queries), "n_candidates": max(sizes), "chance": over_queries([1 / n for n in sizes])}
    shares = {}
    for name in earned[0]:
        chance = over_queries([each[name].mean() for each in guessed])
        variance = over_queries([np.square(each[name] - chance).mean() for each in guessed])
        credits = pooled([each[name] for each in earned])
        shares[name] = share = Share.of(credits, round(chance, 15), variance, dependence)
        figures |= _figures(name, share, share.interval) | ({f"{name}_p": share.tail} if "top" in name else {})
    mean_rank = float(pooled([each.rank() for each in ranks]).mean())
    return _concluded(figures, mean_rank, (over_queries(sizes) + 1) / 2, shares["way2"].tail)


def _about(scored: Sequence[Scored]) -> dict[str, Any]:
    abouts = [each.about for each in scored]
    about = {name: value for name, value in abouts[0].items() if name not in ("fold", "parts")}
    folds, present = about.get("folds"), [each.get("fold") for each in abouts]
    missing = [fold for fold in range(1, (folds or 0) + 1) if fold not in present]
    about |= {"runs": [each["run"] for each in abouts], "folds": folds, "missing_folds": missing}
    about["blocked"] = any(each.ranks.blocks is not None for each in scored)
    if about["blocked"]:
        sizes = np.concatenate([each.ranks.sizes for each in scored])
        if sizes.max() < 2:
            raise CaiaError(
                f"No score can be given for {about['subject']}. Its pictures were shown in blocks by class or by look, "
                "and time alone tells every test picture from every other, so drift could earn any score. Test more "
                "pictures with 'caia train --folds 4', or show them shuffled. If epochs were only stored in that "
                "order, give their table an onset column."
            )
        about |= {"query_candidates": sizes[sizes > 1].tolist(), "n_without_rival": int((sizes < 2).sum())}
    if folds:
        about["fold_candidates"] = [len(each.candidates) for each in scored]
        about |= doubts_of(abouts)
        about["protocol"] = protocol_of(about["protocol"], about["cautions"])
        for name in ("repetitions", "train_repetitions"):
            about[name] = round(fmean([each[name] for each in abouts], about["fold_candidates"]), 2)
        about["best_epoch"] = None  # each fold has its own
    return about


def summarise(scored: Sequence[Scored], topk: Sequence[int], ways: Sequence[int] | None = None) -> dict[str, Any]:
    """Make one result from a model's scores, or from those of the folds of one cross-validation."""
    about = _about(scored)
    result = about | figures_of([each.ranks for each in scored], topk, ways, about["folds"])
    parts = {
        name: {"weight": fmean(each.about["parts"][name] for each in scored)}
        | figures_of([each.parts[name] for each in scored], topk, [2], about["folds"])
        for name in scored[0].parts
        if all(name in each.parts for each in scored)
    }
    ranks = [rank for each in scored for rank in each.ranks.rank()[each.ranks.has_rival].tolist()]
    return result | ({"parts": parts} if parts else {}) | {"ranks": ranks}


def _over_subjects(results: Sequence[Mapping[str, Any]], whose: Sequence[str], topk: Sequence[int]) -> dict[str, Any]:
    """Average figures over each subject's seeds, and then over subjects.

    An interval is the wider of the one across subjects and the one from the queries behind them, and p the larger.
    """

    def by_subject(name: str) -> np.ndarray:
        values = np.array([result[name] for result in results])
        return np.array([values[[each == subject for each in whose]].mean() for subject in dict.fromkeys(whose)])

    mean = {name: float(by_subject(name).mean()) for name in ("weight", "n_candidates", "chance") if name in results[0]}
    ways = [f"way{n}" for n in ways_in(results[0]) if all(f"way{n}" in result for result in results)]
    tails = {}
    for name in [*(f"top{k}" for k in topk), "mrr", *ways]:
        values, chance = by_subject(name), float(by_subject(f"{name}_chance").mean())
        share = Share(float(values.mean()), chance, float(len(values) ** 2 / (1 / by_subject(f"{name}_n")).sum()))
        (low, high), tails[name] = share.interval, share.tail
        if len(values) > 1:
            across = t_interval(values, 0.0, 1.0)
            low, high, tails[name] = (
                min(low, across[0]),
                max(high, across[1]),
                max(share.tail, _t_tail(values - chance)),
            )
        mean |= _figures(name, share, (low, high))
    mean_rank, chance_rank = (float(by_subject(name).mean()) for name in ("mean_rank", "mean_rank_chance"))
    return _concluded(mean, mean_rank, chance_rank, tails["way2"])


def kind_of(result: Mapping[str, Any]) -> str:
    """Return what results must share to be averaged."""
    return str([result[name] for name in ALIKE])


def mean_of(results: Sequence[Mapping[str, Any]], topk: Sequence[int]) -> dict[str, Any] | None:
    """Return the mean over subjects, or None for results that answer different questions."""
    if len(set(map(kind_of, results))) > 1:
        return None
    whose = [result["subject"] for result in results]
    mean = {name: results[0][name] for name in ALIKE} | {"n_subjects": len(set(whose))} | doubts_of(results)
    parts = {
        name: _over_subjects([result["parts"][name] for result in results], whose, topk)
        for name in results[0].get("parts", ())
        if all(name in result.get("parts", ()) for result in results)
    }
    return mean | _over_subjects(results, whose, topk) | ({"parts": parts} if parts else {})
