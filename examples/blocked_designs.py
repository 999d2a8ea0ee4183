"""How often an order of showing is judged blocked, and what pure drift and a real response then score. All simulated.

python examples/blocked_designs.py [DRAWS]

A picture is a vector of 40 features, and a ridge regression stands in for the model.
"""

import sys

import numpy as np

from stages.evaluate.blocks import Timeline, blocks_of
from stages.evaluate.results import figures_of
from stages.model.ranks import Ranks

PICTURES, CLASSES, FEATURES, CHANNELS = 160, 8, 40, 30
EVERY = np.arange(PICTURES)
CLASS = EVERY * CLASSES // PICTURES


def shuffled(random, pictures, showings=4):
    return np.concatenate([random.permutation(pictures) for _ in range(showings)])


def by_class(random, showings=4):
    return [shuffled(random, EVERY[kind == CLASS], showings) for kind in random.permutation(CLASSES)]


def dealt(random, *_):
    return [shuffled(random, day.ravel()) for day in np.split(random.permutation(EVERY.reshape(-1, 4)), 2)]


def short_blocks(random, *_):
    return [random.permutation(EVERY.reshape(-1, 5)).ravel()]


# Each gives the pictures of each recording in order, from the generator, the looks and which pictures are tested.
SHUFFLED = {
    "shuffled": lambda random, *_: [shuffled(random, EVERY)],
    "shown once": lambda random, *_: [shuffled(random, EVERY, 1)],
    "immediate repeats": lambda random, *_: [random.permutation(EVERY).repeat(random.integers(1, 5, PICTURES))],
    "eight runs": lambda random, *_: np.split(random.permutation(EVERY.repeat(2)), 8),
    "test runs of their own": lambda random, _, test: [shuffled(random, EVERY[side]) for side in (~test, test, test)],
    "shuffled test after blocks": lambda random, _, test: [np.r_[EVERY[~test], shuffled(random, EVERY[test])]],
    "concepts dealt to days": dealt,
    "shuffled ramp": lambda random, *_: [shuffled(random, EVERY, 1)],
}
BLOCKED = {
    "blocks in one run": lambda random, *_: [np.concatenate(by_class(random))],
    "blocks, shown once": lambda random, *_: [np.concatenate(by_class(random, 1))],
    "a block in each run": lambda random, *_: by_class(random),
    "a test run after each block": lambda random, _, test: [
        shuffled(random, EVERY[(kind == CLASS) & side]) for kind in range(CLASSES) for side in (~test, test)
    ],
    "a test run in step with blocks": lambda _, __, test: [EVERY[side].repeat(4) for side in (~test, test)],
    "blocks that recur": lambda random, *_: [np.concatenate(by_class(random, 1)) for _ in range(4)],
    "blocks of five": short_blocks,
    "four classes a day": lambda random, *_: [shuffled(random, EVERY[day == CLASS % 2]) for day in (0, 1)],
    "whole classes tested": lambda random, *_: [np.concatenate(by_class(random))],
    "sorted by look": lambda _, looks, __: [np.argsort(looks[:, 0]).repeat(4)],
    "faint blocks": lambda random, *_: [np.concatenate(by_class(random))],
    "a ramp of one feature": lambda *_: [EVERY.repeat(4)],
    "slowly changing look": lambda *_: [EVERY.repeat(4)],
}


def study(design, random):
    """Return the timeline, and each picture's look, concept and whether it is tested."""
    looks = random.normal(size=(PICTURES, FEATURES)) + 0.7 * random.normal(size=(CLASSES, FEATURES))[CLASS]
    concepts, is_test = EVERY, random.permutation(PICTURES) < PICTURES // 5
    if design == "concepts dealt to days":
        concepts = EVERY // 4
        looks += random.normal(size=(PICTURES // 4, FEATURES))[concepts]
        is_test = (random.permutation(PICTURES // 4) < PICTURES // 20)[concepts]
    elif design == "whole classes tested":
        concepts, is_test = CLASS, CLASS < 2
    elif design == "a test run in step with blocks":
        is_test = EVERY % (PICTURES // CLASSES) == 0
    elif design == "sorted by look":
        looks[:, 0] = 5 * random.normal(size=PICTURES)
    elif design == "faint blocks":
        looks = random.normal(size=looks.shape) + 0.15 * random.normal(size=(CLASSES, FEATURES))[CLASS]
    elif "ramp" in design:
        looks = np.outer(EVERY / PICTURES, looks[0]) + looks[1]
    elif design == "slowly changing look":
        looks = random.normal(size=looks.shape) + 0.2 * random.normal(size=looks.shape).cumsum(0)
    runs = (SHUFFLED | BLOCKED)[design](random, looks, is_test)
    return Timeline(np.concatenate(runs), np.arange(len(runs)).repeat(list(map(len, runs)))), looks, concepts, is_test


def above_chance(signals, looks, is_test, blocks):
    """None if no picture has a rival."""
    x, y = ((each - each[~is_test].mean(0)) / each[~is_test].std() for each in (signals, looks))
    weights = np.linalg.solve(x[~is_test].T @ x[~is_test] + 10 * np.eye(CHANNELS), x[~is_test].T @ y[~is_test])
    scores = x[is_test] @ weights @ y[is_test].T / np.linalg.norm(y[is_test], axis=1)
    ranks = Ranks.of(scores, blocks=blocks)
    return figures_of([ranks], [1], [2])["above_chance"] if ranks.has_rival.any() else None


def draw(design, seed):
    random = np.random.default_rng(seed)
    timeline, looks, concepts, is_test = study(design, random)
    steps = random.normal(size=(len(timeline.pictures), CHANNELS))
    trials = steps.cumsum(0) * 10 / len(steps) ** 0.5 + random.normal(size=steps.shape)
    if design == "a test run in step with blocks":  # the same course in each run
        trials = random.normal(size=(CLASSES, CHANNELS))[CLASS[timeline.pictures]] * 5 + steps
    trials += 3 * random.normal(size=(2 * CLASSES, CHANNELS))[timeline.recordings]
    drift = np.stack([trials[timeline.pictures == picture].mean(0) for picture in EVERY])
    response = 0.2 * looks @ random.normal(size=(FEATURES, CHANNELS))
    blocks = blocks_of(timeline, is_test, concepts, lambda pictures: [looks[pictures]])
    verdict = above_chance(drift, looks, is_test, blocks)
    return {
        "judged blocked": blocks.any(),
        "no score": verdict is None,
        "drift, among all": above_chance(drift, looks, is_test, None),
        "drift": bool(verdict),
        "response": bool(above_chance(drift + response, looks, is_test, blocks)),
    }


def shares(design, draws):
    found = [draw(design, seed) for seed in range(draws)]
    return {name: np.mean([each[name] for each in found]) for name in found[0]}


if __name__ == "__main__":
    print("Simulated. The last three are the shares of draws with p < 0.05.")
    for name in SHUFFLED | BLOCKED:
        measured = shares(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"{name:27}", "; ".join(f"{what} {share:6.1%}" for what, share in measured.items()), flush=True)
