"""What a reader of a model's score should know of the data behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stages.datasets.catalogue import file_name, name_without_number
from stages.datasets.labels import concept_key
from stages.datasets.named import PICTURES_AS_CONCEPTS
from stages.errors import a_few
from stages.evaluate.protocol import BLOCKED, SHARED, STORED_ORDER, protocol_of, without_order
from stages.preprocess.artifact import epochs_among, labelled, read_labels
from stages.preprocess.schedule import read_schedule
from stages.train.artifact import learned_from
from stages.workspace.artifact import Artifact


def concept_names(image: str, concept: str, dataset: str) -> set[str]:
    """A concept in one spelling. A THINGS file names its own, whatever folder it was put in."""
    spellings = [concept, *([name_without_number(image)] if dataset.startswith("things") else [])]
    return set(map(concept_key, spellings))


def _on_concepts(model: Artifact, test: Artifact) -> list[str]:
    """Say so if the model learned from a test concept, or if the concepts are only the pictures' names or numbers."""
    sides = learned_from(model), labelled(*read_labels(test, "test"))
    learned, tested = ({name for each in side for name in concept_names(*each, test.info["dataset"])} for side in sides)
    if shared := sorted(learned & tested):
        return [f"{SHARED} {a_few(shared)}."]
    labels = set.union(*sides)
    alone = len({concept for _, concept in labels}) == len(labels)
    unnamed = all(concept.isdecimal() or file_name(concept) == file_name(image).lower() for image, concept in labels)
    return [PICTURES_AS_CONCEPTS] * (alone and unnamed)


def terms_of(model: Artifact, inputs: Mapping[str, Artifact], blocks: np.ndarray | None) -> dict[str, Any]:
    """Return the protocol and the cautions. Those of every subject that the model learned from count."""
    test, schedule, epochs = inputs["test"], read_schedule(inputs["test"]), epochs_among(inputs)
    cautions = [*(caution for each in (test, *epochs) for caution in each.info["cautions"]), *_on_concepts(model, test)]
    if not schedule:
        cautions = without_order(cautions, test.info["dataset"])
    elif blocks is not None:
        cautions = [BLOCKED, *[STORED_ORDER] * (not schedule.is_timed), *cautions]
    return {
        "protocol": protocol_of(model.info["protocol"], cautions),
        "blocked": blocks is not None,
        "whitener_saw_test": any(each.info["whitener_saw_test"] for each in epochs),
        "cautions": list(dict.fromkeys(cautions)),
    }
