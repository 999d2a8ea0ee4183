"""The checks that send altered signals down the path that scores the real ones."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from stages.audit.chance import against_chance, in_words, require_power
from stages.audit.verdict import Verdict
from stages.errors import CaiaError
from stages.evaluate.blocks import blocks_in
from stages.evaluate.scorer import Scorer, is_costly
from stages.preprocess.artifact import Epochs, read_epochs
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact

SHUFFLED_QUERIES, MOST_SHUFFLES = 400, 20
# Test pictures to use when each pair costs a pass through an image network.
AFFORDABLE = {"small": 50, "frozen": 16, "fine-tuned": 16}
AFFORDABLE_FOR_INDEPENDENCE = 4
ROUNDING = 1e-5  # of a cosine


def _repeats(halves: Epochs) -> np.ndarray:
    """How alike each picture's even showings are to each picture's odd ones."""
    _, first, count = np.unique(halves.images, return_index=True, return_counts=True)
    even, odd = (halves.signals[first[count == 2] + half].reshape(-1, halves.signals[0].size) for half in (0, 1))
    even, odd = (half - half.mean(0, dtype=float) for half in (even, odd))
    return even @ odd.T / np.linalg.norm(odd, axis=1).clip(1e-300)


class Controls:
    def __init__(self, model: Artifact, inputs: Mapping[str, Artifact], alpha: float, pictures: int | None) -> None:
        """`alpha` is how often a check may fail by chance, and `pictures` the most test pictures to use."""
        self._scorer, self._channels, self._alpha = Scorer(model, inputs), model.info["channels"], alpha
        self._costly, self._random = is_costly(model), np.random.default_rng(int(model.key, 16))
        test = read_epochs(inputs["test"], "test", self._channels)
        usual = AFFORDABLE[model.manifest.settings["image_network"]] if self._costly else len(test.images)
        self._used = self._random.permutation(len(test.images)) < (pictures or usual)
        self._test = test.only(self._used)
        self.blocks = blocks_in(inputs["test"], self._scorer.pictures)

    def shuffled(self) -> Verdict:
        """A leak that ties a candidate to its query's place survives this; what the signals hold does not."""
        signals, images = self._test.signals, self._test.images
        rounds = 1 if self._costly else min(MOST_SHUFFLES, math.ceil(SHUFFLED_QUERIES / len(images)))
        require_power(np.zeros(len(images), int), rounds, self._alpha)
        matrices = [self._scorer.scores(self._random.permutation(signals), images) for _ in range(rounds)]
        figures = against_chance(matrices, self._alpha)
        return Verdict.of(figures["above_chance"], in_words(figures), figures)

    def prestimulus(self, read: Callable[[], Artifact]) -> Verdict:
        """The model finds only what resembles a response, so the signals are also matched with each other.

        Both are ranked as the score is: in a blocked design, drift that tells the blocks apart earns nothing.
        """
        images, alpha, artifact = self._test.images, self._alpha / 2, read()
        blocks = np.zeros(len(self._used), int) if self.blocks is None else self.blocks
        require_power(blocks[self._used], 1, alpha)
        halves = read_epochs(artifact, "test", self._channels)
        if not np.ptp(halves.signals, axis=0).any():
            raise CaiaError("The samples from before the picture are the same in every trial, as padding is.")
        before = np.stack([halves.signals[halves.images == image].mean(0) for image in images])
        filled = before.take(np.arange(self._test.signals.shape[2]), axis=2, mode="wrap")
        tests = {"model": against_chance([self._scorer.scores(filled, images)], alpha, blocks[self._used])}
        try:
            twice = blocks[np.unique(halves.images, return_counts=True)[1] == 2]
            require_power(twice, 1, alpha)
            tests["repeats"] = against_chance([_repeats(halves)], alpha, twice)
            repeats = in_words(tests["repeats"])
        except CaiaError:
            repeats = "not run, as too few pictures were shown twice"
        return Verdict.of(
            any(test["above_chance"] for test in tests.values()),
            f"the model: {in_words(tests['model'])}; even against odd showings: {repeats}",
            {"window": artifact.info["window"], "repeats": None} | tests,
        )

    def independence(self, reported: Artifact | None) -> Verdict:
        """`reported` holds the scores that eval prints."""
        size = AFFORDABLE_FOR_INDEPENDENCE if self._costly else None
        signals, images, score = self._test.signals[:size], self._test.images[:size], self._scorer.scores
        if len(images) < 2:
            raise CaiaError("There is only one test picture, and so no other query.")
        usual, kept = score(signals, images), np.arange(len(images)) % 2 == 1
        order = self._random.permutation(len(images))
        order[order.copy()] = np.roll(order, 1)  # every query moves
        noise = self._random.normal(0, 3 * signals.std(), signals.shape)
        among = kept if self._scorer.paired else slice(None)  # there, a candidate cannot outlive its query
        changes = {
            "removing": score(signals[kept], images[among]) - usual[kept][:, among],
            "shuffling": score(signals[order], images) - usual[order],
            "replacing": (score(np.where(kept[:, None, None], signals, noise), images) - usual)[kept],
        }
        if reported:
            changes["reporting"] = read_array(reported.path, "scores")[self._used][:, self._used] - usual
        largest = {name: float(np.abs(np.nan_to_num(change, nan=2)).max()) for name, change in changes.items()}
        summary = "largest change in a score: " + ", ".join(f"{name} {size:.2g}" for name, size in largest.items())
        figures = largest | {"tolerance": ROUNDING, "n_queries": len(images)}
        return Verdict.of(max(largest.values()) > ROUNDING, summary, figures)
