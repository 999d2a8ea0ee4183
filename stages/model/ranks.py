"""Where the right answer ranks. Ties earn their expected credit under a random order."""

from dataclasses import dataclass

import numpy as np

from stages.errors import CaiaError


@dataclass(frozen=True)
class Ranks:
    better: np.ndarray  # for each query, the candidates that beat the right answer
    tied: np.ndarray  # and those that equal it, itself included
    candidates: int
    blocks: np.ndarray | None = None  # if each query was ranked only among the candidates with the same number

    @classmethod
    def of(cls, scores: np.ndarray, where: str = "The model", blocks: np.ndarray | None = None) -> "Ranks":
        """scores: (queries, candidates), higher is better, right answers on the diagonal."""
        if not np.isfinite(scores).all():
            query, candidate = np.argwhere(~np.isfinite(scores))[0]
            raise CaiaError(
                f"{where} has a score that is not finite, at query {query}, candidate {candidate}. "
                "Check its inputs, or train it with a lower learning rate."
            )
        right, rivals = scores.diagonal()[:, None], True if blocks is None else np.equal.outer(blocks, blocks)
        return cls(((scores > right) & rivals).sum(1), ((scores == right) & rivals).sum(1), scores.shape[1], blocks)

    @classmethod
    def by_chance(cls, candidates: int) -> "Ranks":
        return cls(np.array([0]), np.array([candidates]), candidates)

    @property
    def sizes(self) -> np.ndarray:
        """The number of candidates that each query was ranked among."""
        if self.blocks is None:
            return np.full(self.tied.shape[-1], self.candidates)
        return np.bincount(self.blocks)[self.blocks]

    @property
    def has_rival(self) -> np.ndarray:
        return self.sizes > 1

    def by_size(self) -> list["Ranks"]:
        """The queries that have a rival, apart by their number of candidates, which N-way scores depend on."""
        queries = {int(size): self.sizes == size for size in np.unique(self.sizes[self.has_rival])}
        return [Ranks(self.better[..., own], self.tied[..., own], size) for size, own in queries.items()]

    def rank(self) -> np.ndarray:
        return self.better + (self.tied + 1) / 2

    def top(self, k: int) -> np.ndarray:
        return np.clip((min(k, self.candidates) - self.better) / self.tied, 0, 1)

    def _expected(self, credit: np.ndarray) -> np.ndarray:
        """The mean over the places that a tie spans. `credit` is what each place earns."""
        total = np.cumsum(np.r_[0, credit])
        return (total[self.better + self.tied] - total[self.better]) / self.tied

    def reciprocal(self) -> np.ndarray:
        return self._expected(1 / np.arange(1, self.candidates + 1))

    def among(self, ways: int) -> np.ndarray:
        """How often the right answer wins, over every choice of `ways` - 1 wrong candidates."""
        below = np.arange(self.candidates - 1, 0, -1)
        # From one place to the next, one more candidate must stay out of the draw.
        return self._expected(np.cumprod(np.r_[1, np.maximum(below - ways + 1, 0) / below])).clip(0, 1)

    def two_way(self) -> np.ndarray:
        """The share of wrong candidates that the right one beats; chance is one half."""
        return 1 - (self.rank() - 1) / (self.candidates - 1)
