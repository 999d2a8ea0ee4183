"""When each picture was shown."""

from collections.abc import Sequence

import numpy as np

from stages.datasets.labels import CONCEPT_RULES
from stages.datasets.trials import SPLITS, Cut, Split, Trials
from stages.preprocess.timing import onsets

FEWEST_REPEATS, BLOCKED_SHARE, DEVIATIONS = 10, 0.4, 3

BLOCKED = (
    "Pictures were shown in blocks by class. Slow drift then marks each class as well as the brain does, "
    "and can fake a score. Only a shuffled order rules that out."
)


def _runs_together(order: np.ndarray) -> bool:
    """Whether equal labels follow each other far more often than in a shuffled order."""
    counts = np.unique(order, return_counts=True)[1]
    repeats, followed = len(order) - len(counts), int(np.sum(order[1:] == order[:-1]))
    by_chance = float(np.sum(counts * (counts - 1))) / max(1, len(order))
    needed = max(BLOCKED_SHARE * (repeats - by_chance), DEVIATIONS * by_chance**0.5)
    return repeats >= FEWEST_REPEATS and followed - by_chance > needed


def in_blocks(files: Sequence[Trials]) -> bool:
    images: dict[Split, list[str]] = {split: [] for split in SPLITS}
    concepts: dict[Split, list[str]] = {split: [] for split in SPLITS}
    for trials in files:
        if not isinstance(trials.recording, Cut) or not trials.recording.published:  # those are stored sorted
            order = np.argsort(trials.places if (seconds := onsets(trials)) is None else seconds)
            images[trials.split] += trials.images[order].tolist()
            concepts[trials.split] += trials.concepts[order].tolist()
    groupings, pictures = [concepts], {*images["train"], *images["test"]}
    # With too few classes to hold any out, each picture is a concept. Its folder or name still tells its class.
    for rule in ("folder", "name") if len(pictures) == len({*concepts["train"], *concepts["test"]}) else ():
        class_of = {image: CONCEPT_RULES[rule](image) for image in pictures}
        classes = {split: [class_of[image] for image in images[split]] for split in SPLITS}
        groupings += [classes] if set(classes["train"]) & set(classes["test"]) else []
    return any(_runs_together(np.array(labels[split])) for labels in groupings for split in SPLITS)
