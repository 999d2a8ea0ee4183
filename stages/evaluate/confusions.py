"""Which concepts are mistaken for which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def tally(entries: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Adds up the counts of each pair. The most frequent comes first."""
    counts: dict[tuple[str, str], float] = defaultdict(float)
    for entry in entries:
        counts[entry["concept"], entry["mistaken_for"]] += entry["count"]
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [{"concept": seen, "mistaken_for": guessed, "count": count} for (seen, guessed), count in ordered]


def confusions(scores: np.ndarray, concepts: Sequence[str]) -> list[dict[str, Any]]:
    """Best guesses of another concept than the one seen. Candidates that tie share the guess."""
    best = scores == scores.max(1, keepdims=True)
    shares = (1 / best.sum(1)).tolist()
    return tally(
        {"concept": concepts[query], "mistaken_for": concepts[guess], "count": shares[query]}
        for query, guess in np.argwhere(best)
        if concepts[query] != concepts[guess]
    )
