"""Whether pictures that were shown close in time look alike, and which ones time cannot tell apart.

Slow drift gives away the time of a trial. Where time gives away the look of its picture too, drift earns a score.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse, special

from stages.datasets.trials import SPLITS
from stages.features.artifact import PictureRows
from stages.preprocess.artifact import read_labels
from stages.preprocess.schedule import read_schedule
from stages.workspace.artifact import Artifact

FALSE_ALARMS = 1e-3
REACHES = (1, 4, 16, 64, 256)  # in pictures shown
FEWEST = 4  # pictures among which a likeness can be measured
SECTION = 10  # test pictures in a row that make a run of their own
MOST_NEIGHBOURS = 1000  # training pictures
DEALT = 4  # concepts that share their recordings, and so are a set rather than a block
# Blocks are divided until the evidence is below so many standard errors: over all blocks for each likeness and for the
# regression, and in any one block. The first is laxer, since the largest of several is often above 1 by luck.
SETTLED_LIKENESS, SETTLED_REGRESSION, SETTLED_IN_EACH = 1.5, 0.5, 4.0
MOST_FUNCTIONS, PENALTIES = 12, (0.001, 0.01, 0.1, 1, 10, 100)  # of the regression of time on looks
GRID, SKETCH = 4, 128
PARTS = 16  # of a run, when runs are compared

Looks = Callable[[np.ndarray], list[np.ndarray]]


@dataclass(frozen=True)
class Timeline:
    """Showings in their order. Pictures are numbered from 0, and an immediate repeat is left out."""

    pictures: np.ndarray
    recordings: np.ndarray

    def around(self, is_test: np.ndarray) -> "Timeline":
        """Keep the showings that bear on the test: its own, and unless it has runs of its own, the nearest others."""
        new = np.r_[True, (np.diff(self.pictures) != 0) | (np.diff(self.recordings) != 0)]
        pictures, recordings = self.pictures[new], self.recordings[new]
        tested = is_test[pictures]
        stretch = np.r_[0, np.cumsum((np.diff(tested) != 0) | (np.diff(recordings) != 0))]
        variety = np.bincount(np.unique(np.c_[stretch, pictures], axis=0)[:, 0])
        apart = tested & (variety[stretch] >= min(SECTION, is_test.sum()))
        recordings = np.r_[0, np.cumsum((np.diff(apart) != 0) | (np.diff(recordings) != 0))]
        kept = apart | (apart != tested).any()
        pictures, recordings, tests = pictures[kept], recordings[kept], np.flatnonzero(tested[kept])
        places = np.arange(len(pictures))
        nearest = tests[np.searchsorted((tests[1:] + tests[:-1]) / 2, places)]
        closest_first = pictures[np.argsort(np.abs(places - nearest), kind="stable")]
        chosen = list(dict.fromkeys(closest_first.tolist()))[: is_test.sum() + MOST_NEIGHBOURS]
        kept = np.isin(pictures, chosen)
        return Timeline(pictures[kept], np.unique(recordings[kept], return_inverse=True)[1])

    def progress(self) -> np.ndarray:
        """Return how far through its recording each showing is, from 0 to 1."""
        lengths = np.bincount(self.recordings)
        return (np.arange(len(self.pictures)) - (lengths.cumsum() - lengths)[self.recordings] + 0.5) / lengths[
            self.recordings
        ]

    def counts(self) -> np.ndarray:
        """(pictures, recordings)."""
        return sparse.coo_array((np.ones(len(self.pictures), np.float32), (self.pictures, self.recordings))).toarray()

    def closeness(self) -> list[np.ndarray]:
        """(pictures, pictures) matrices: first for sharing recordings, then for being within each reach.

        The latter count only what shuffling each recording would not give. Every picture has the same weight.
        """
        counts = self.counts()
        lengths, shares, size = counts.sum(0), counts / counts.sum(1, keepdims=True), len(counts)
        found, weight = [shares / lengths @ shares.T], 1 / counts.sum(1)
        near, pairs, done = np.zeros((size, size), np.float32), np.zeros_like(lengths), 0
        for reach in (reach for reach in REACHES if reach == 1 or 2 * reach < len(self.pictures)):
            for lag in range(done + 1, reach + 1):
                np.add.at(near, (self.pictures[:-lag], self.pictures[lag:]), np.float32(1))
                pairs += np.maximum(lengths - lag, 0)
            expected = shares * (2 * pairs / np.maximum(lengths * (lengths - 1), 1)) @ shares.T
            found.append((near + near.T) * weight * weight[:, None] - expected)
            done = reach
        return found


def _unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / (np.linalg.norm(matrix) or 1)


def _centred(matrix: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Székely and Rizzo's U-centring, at unit length. It leaves out how a picture relates to itself."""
    part, size = matrix[np.ix_(among, among)], len(among)
    np.fill_diagonal(part, 0)
    sums, before = part.sum(1, dtype=float), np.linalg.norm(part)
    own = (sums / (size - 2) - sums.sum() / (2 * (size - 1) * (size - 2))).astype(part.dtype)
    part -= own
    part -= own[:, None]
    np.fill_diagonal(part, 0)
    length = np.linalg.norm(part)
    return part / length if length > 1e-4 * before else 0 * part  # what remains of a constant is rounding


def _z(close: np.ndarray, alike: np.ndarray) -> float:
    """Mantel's statistic of two centred matrices. Over all orders of the pictures, its mean is 0 and its variance 1."""
    return float(np.vdot(close, alike)) * (len(close) * (len(close) - 3) / 2) ** 0.5


def _is_unlikely(close: np.ndarray, alike: np.ndarray, alpha: float) -> bool:
    """The statistic's tail is that of a gamma distribution with the same skewness."""
    if (z := _z(close, alike)) < -special.ndtri(alpha):
        return False
    triangles, cubes = np.prod([[np.vdot(each @ each, each), np.vdot(each * each, each)] for each in (close, alike)], 0)
    shape = 4 / max(1e-3, float(8**0.5 * abs(triangles) + 2**0.5 * len(close) * abs(cubes))) ** 2
    return bool(special.gammaincc(shape, shape + z * shape**0.5) < alpha)


def _one_of_each_concept(counts: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """Where whole concepts were dealt to days or runs, a concept's pictures are one draw and not several."""
    sets = np.unique(counts > 0, axis=0, return_inverse=True)[1].ravel()
    draws, first = np.unique(np.c_[sets, concepts], axis=0, return_index=True)
    return np.union1d(first, np.flatnonzero(np.bincount(draws[:, 0])[sets] < DEALT))


def _guessed_times(closeness: np.ndarray, looks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return when each picture was shown, and a ridge regression's guess at that from its look, made without it.

    Both are on those slow functions of time that looks predict.
    """
    size = len(looks)
    times = linalg.eigh(closeness, subset_by_index=[size - min(MOST_FUNCTIONS, size // FEWEST), size - 1])[1]
    times = times - times.mean(0)
    axes, spreads, _ = np.linalg.svd(looks, full_matrices=False)
    guesses, power = [], spreads**2 / np.mean(spreads**2)
    for penalty in PENALTIES:
        shrunk = axes * (power / (power + penalty))
        own = 1 / size + (shrunk * axes).sum(1, keepdims=True)  # the mean is fitted too
        guesses.append((shrunk @ (axes.T @ times) - own * times) / (1 - own))
    guess = min(guesses, key=lambda each: np.linalg.norm(each - times))
    strengths, sides = np.linalg.eigh(times.T @ guess + guess.T @ times)
    # Luck reaches as far above zero as below it.
    return times @ sides * (strengths - max(0, -strengths[0])).clip(0), guess @ sides


def _agreement(times: np.ndarray, guesses: np.ndarray) -> float:
    """Their covariance, in standard errors over all orders of the pictures."""
    times, guesses = times - times.mean(0), guesses - guesses.mean(0)
    variance = np.vdot(times.T @ times, guesses.T @ guesses) / (len(times) - 1)
    return float(np.vdot(times, guesses) / variance**0.5) if variance > 1e-20 else 0.0


def _likeness(looks: np.ndarray) -> np.ndarray:
    looks = (looks - looks.mean(0)).astype(np.float32)
    squares = np.square(looks).sum(1)
    return -np.sqrt((squares + squares[:, None] - 2 * looks @ looks.T).clip(0))


def _look_of_time(
    closeness: Sequence[np.ndarray], aspects: Sequence[np.ndarray], drawn: np.ndarray
) -> np.ndarray | None:
    """Join the aspects of the pictures' looks, each weighted by how far it goes with time. None if none does.

    Sharing a recording is judged among the `drawn` pictures.
    """
    everyone, alpha = np.arange(len(aspects[0])), FALSE_ALARMS / len(closeness) / len(aspects)
    kinds = [(everyone, [_centred(close, everyone) for close in closeness[1:]])]
    kinds += [(drawn, [_centred(closeness[0], drawn)])] if len(drawn) >= FEWEST else []
    weights, is_blocked = np.zeros(len(aspects)), False
    for number, likeness in enumerate(map(_likeness, aspects)):
        for among, centred in kinds:
            alike = _centred(likeness, among)
            weights[number] = max(weights[number], *(_z(close, alike) for close in centred))
            is_blocked = is_blocked or any(_is_unlikely(close, alike, alpha) for close in centred)
    if not is_blocked:
        return None
    return np.hstack([weight * (each - each.mean(0)) for weight, each in zip(weights, aspects, strict=True)])


class _Design:
    def __init__(self, closeness: Sequence[np.ndarray], looks: np.ndarray) -> None:
        self._closeness, self._looks, self._likeness = closeness, _unit(looks.astype(float)), _likeness(looks)

    def _likeness_by_closeness(self, block: np.ndarray) -> list[float]:
        alike = _centred(self._likeness, block)
        return [_z(_centred(close, block), alike) for close in self._closeness]

    @cached_property
    def _guessed(self) -> tuple[np.ndarray, np.ndarray]:
        everyone = np.arange(len(self._looks))
        telling = self._closeness[int(np.argmax(self._likeness_by_closeness(everyone)))]
        return _guessed_times(_centred(telling, everyone), self._looks)

    def _evidence(self, block: np.ndarray) -> np.ndarray:
        """How far time tells looks inside the block: by each kind of closeness, and last as a model would learn to.

        A model learns from all blocks which side of a look goes with time, and so finds what likeness as a whole hides.
        """
        return np.array([*self._likeness_by_closeness(block), _agreement(*(each[block] for each in self._guessed))])

    def _halves(self, block: np.ndarray, evidence: np.ndarray) -> Sequence[np.ndarray]:
        """Cluster the pictures by when they were shown, and by those sides of their look that time predicts."""
        from scipy.cluster import hierarchy
        from scipy.spatial.distance import pdist

        looks = self._looks[block] - self._looks[block].mean(0)
        looks = looks @ np.linalg.qr(looks.T)[0]  # no more axes than pictures
        strengths, sides = np.linalg.eigh(
            looks.T @ _centred(self._closeness[int(evidence[:-1].argmax())], block) @ looks
        )
        times = self._guessed[0][block]
        places = np.hstack([_unit(looks @ sides * strengths.clip(0)), _unit(times - times.mean(0))])
        first = hierarchy.fcluster(hierarchy.ward(pdist(places)), 2, "maxclust") == 1
        return np.array_split(block, 2) if first.all() else [block[first], block[~first]]

    def blocks(self) -> list[np.ndarray]:
        """Divide the block in which time tells most, until it tells nothing. One too small to check is given up."""
        everyone = np.arange(len(self._looks))
        blocks, evidence = [everyone], [self._evidence(everyone)]
        while blocks:
            weights, worst = np.sqrt([len(block) for block in blocks]), int(np.max(evidence, axis=1).argmax())
            *alike, learned = weights @ evidence / np.linalg.norm(weights)
            if max(alike) < SETTLED_LIKENESS and learned < SETTLED_REGRESSION and np.max(evidence) < SETTLED_IN_EACH:
                break
            for half in self._halves(blocks.pop(worst), evidence.pop(worst)):
                if len(half) >= FEWEST:
                    blocks.append(half)
                    evidence.append(self._evidence(half))
        return blocks


def _runs_in_step(timeline: Timeline, is_test: np.ndarray, looks_of: Looks) -> bool:
    """Tell whether test pictures in runs of their own look like the training pictures at the same point of theirs.

    Drift may take the same course in every run, as when electrodes settle.
    """
    tested, progress = is_test[timeline.pictures], timeline.progress()
    if np.intersect1d(timeline.recordings[tested], timeline.recordings[~tested]).size or tested.all():
        return False
    parts = (progress * PARTS).astype(int)
    when = sparse.coo_array((np.ones(len(parts)), (timeline.pictures, parts)), (len(is_test), PARTS)).toarray()
    tests, others = (np.flatnonzero(when.any(1) & side) for side in (is_test, ~is_test))
    when /= when.sum(1, keepdims=True).clip(1)
    if len(tests) < FEWEST or np.median(when[tests].max(1)) < 0.5:  # their showings are spread over the run
        return False
    random = np.random.default_rng(0)
    used = np.r_[tests, random.permutation(others)[:MOST_NEIGHBOURS]]
    looks, close = np.hstack(looks_of(used)), when[tests] @ when[used[len(tests) :]].T
    own, rest = (side - side.mean(0) for side in np.split(looks, [len(tests)]))
    fits = own @ (close @ rest).T  # of each test picture with the training pictures at each one's time
    orders = random.permuted(np.tile(np.arange(len(tests)), (round(5 / FALSE_ALARMS), 1)), axis=1)
    return bool((fits[np.arange(len(tests)), orders].sum(1) >= fits.trace() - 1e-9).mean() < FALSE_ALARMS)


def blocks_of(timeline: Timeline, is_test: np.ndarray, concepts: np.ndarray, looks_of: Looks) -> np.ndarray:
    """Number the test pictures, so that time cannot tell apart those with the same number.

    `is_test` and `concepts` have a value for each picture, and `looks_of` gives some pictures' vectors in each aspect.
    """
    if _runs_in_step(timeline, is_test, looks_of):  # then they are as one run
        timeline = Timeline(timeline.pictures[np.argsort(timeline.progress(), kind="stable")], 0 * timeline.recordings)
    timeline, numbers = timeline.around(is_test), np.zeros(len(is_test), int)
    used, pictures = np.unique(timeline.pictures, return_inverse=True)
    if len(used) >= FEWEST:
        timeline = Timeline(pictures, timeline.recordings)
        closeness, drawn = timeline.closeness(), _one_of_each_concept(timeline.counts(), concepts[used])
        if (looks := _look_of_time(closeness, looks_of(used), drawn)) is not None:
            numbers = np.arange(len(is_test))
            for block in _Design(closeness, looks).blocks():
                numbers[used[block]] = used[block[0]]
    return np.unique(numbers[is_test], return_inverse=True)[1]


def _regions(stored: np.ndarray) -> np.ndarray:
    """(pictures, regions, width) of features, or of blur pairs, whose colours and edges stand in for them."""
    mean = stored.mean(1, dtype=np.float32)
    if mean.ndim == 3:
        return mean
    maps = np.concatenate([mean, *np.abs(np.gradient(mean, axis=(2, 3)))], axis=1)
    count, width, side = *maps.shape[:2], maps.shape[2] // GRID
    return maps.reshape(count, width, GRID, side, GRID, side).mean((3, 5)).reshape(count, width, -1).swapaxes(1, 2)


def _sketch(vectors: np.ndarray) -> np.ndarray:
    """A count sketch at unit length, which keeps distances in fewer numbers."""
    random, width = np.random.default_rng(0), vectors.shape[1]
    signs, places = random.choice(np.array([-1, 1], np.float32), width), random.permutation(width) % SKETCH
    return _unit(vectors @ sparse.csr_array((signs, (np.arange(width), places))))


def _looks(pictures: PictureRows, rows: np.ndarray) -> list[np.ndarray]:
    """Two aspects for each layer: what a picture shows, and where. A model may rely on any one of them."""
    regions = np.concatenate([_regions(block) for block in pictures.blocks(rows)])
    regions -= regions.mean(0)
    spread = regions.std((0, 1))
    regions /= (spread + 0.1 * spread.mean()).clip(1e-20)
    what = regions.mean(1, keepdims=True)
    regions -= what
    layers = (layer for side in (what, regions) for layer in np.split(side, np.cumsum(pictures.layer_widths)[:-1], 2))
    return [_sketch(layer.reshape(len(rows), -1)) for layer in layers]


def blocks_in(epochs: Artifact, pictures: PictureRows, ranked: np.ndarray | None = None) -> np.ndarray | None:
    """Return the block of each test picture, or None if all may be ranked against each other.

    `ranked` gives the rows of other pictures to take for the test pictures.
    """
    if not (schedule := read_schedule(epochs)):
        return None
    train, test = (read_labels(epochs, split) for split in SPLITS)
    ranked = pictures.rows_of(test[0]) if ranked is None else ranked
    # A picture is known by its content, so one that was repeated under another name is still one picture.
    rows, first = np.unique(pictures.rows_of(np.r_[test[0], train[0]]), return_index=True)
    concepts, is_test = np.unique(np.r_[test[1], train[1]][first], return_inverse=True)[1], np.isin(rows, ranked)
    timeline = Timeline(rows.searchsorted(pictures.rows_of(schedule.images)), schedule.recordings)
    blocks = blocks_of(timeline, is_test, concepts, lambda used: _looks(pictures, rows[used]))
    return blocks[rows[is_test].searchsorted(ranked)] if blocks.any() else None
