"""Gives each picture that a table names its file, its concept and its side of the split."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import xxhash

from stages.datasets.catalogue import Catalogue, Found, ThingsCatalogue, name_without_number
from stages.datasets.settings import SourceSettings
from stages.datasets.trials import Shown, Split
from stages.errors import CaiaError, a_few

MOST_TEST_CONCEPTS = 200
FEWEST_TRAINED = 10  # concepts
ENOUGH_CONCEPTS = FEWEST_TRAINED + 2  # with two to test
CONCEPT_RULES: dict[str, Callable[[str], str]] = {
    "folder": lambda image: image.rpartition("/")[0].rpartition("/")[2].lower(),
    "name": name_without_number,
    "picture": lambda image: image,
}


class Label(NamedTuple):
    image: str
    concept: str
    split: Split


@dataclass(frozen=True)
class Labelling:
    labels: Mapping[Shown, Label]
    left_out: Mapping[Shown, str]  # why the rest are not in use
    paths: Mapping[str, str]
    concept_by: str


def _spelt(text: str) -> str:
    """Two spellings of a concept could fall on both sides of the split. macOS stores accents apart from letters."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def concept_key(concept: str) -> str:
    """Return one spelling for 'Ice cream', 'ice_cream' and 'ice-cream'."""
    return re.sub(r"[\s_-]+", "_", concept.casefold())


def shuffled(concepts: set[str], seed: int) -> list[str]:
    """Order concepts by a lot that each draws itself, so subjects who saw much the same hold out much the same."""
    return sorted(concepts, key=lambda concept: xxhash.xxh3_64_intdigest(concept.encode(), seed))


def held_out(concepts: set[str], count: int | None, seed: int) -> set[str]:
    count = count or max(2, min(MOST_TEST_CONCEPTS, len(concepts) // 5))
    if count >= len(concepts):
        raise CaiaError(
            f"Cannot hold out {count} of {len(concepts)} concepts ({a_few(sorted(concepts))}) and train on the rest. "
            "Lower --test-concepts, or count each picture as a concept with --concept-by picture."
        )
    return set(shuffled(concepts, seed)[:count])


class NamedPictures:
    def __init__(self, catalogue: Catalogue | ThingsCatalogue, settings: SourceSettings) -> None:
        self._catalogue, self._settings = catalogue, settings
        self.labelling = cache(self._label)  # subjects mostly saw the same pictures

    def files(self, shown: Sequence[Shown]) -> Mapping[str, str]:
        return self.labelling(tuple(shown)).paths

    def labels(self, shown: Sequence[Shown]) -> list[Label]:
        return list(self.labelling(tuple(shown)).labels.values())

    def naming(self, shown: Sequence[Shown]) -> object:
        labelling = self.labelling(tuple(shown))
        return [labelling.labels.get(picture) for picture in shown]

    def _concepts(self, shown: Sequence[Shown], found: Found) -> tuple[str, dict[Shown, str]]:
        chosen = self._settings.concept_by
        if not chosen and all(picture.concept for picture in shown):
            return "table", {picture: _spelt(picture.concept) for picture in shown}
        present = [picture for picture in shown if picture.name in found]
        for rule in [chosen] if chosen else CONCEPT_RULES:
            concepts = {picture: CONCEPT_RULES[rule](_spelt(found[picture.name][0])) for picture in present}
            if len(set(concepts.values())) >= ENOUGH_CONCEPTS:
                break
        # Names such as 0001.jpg group nothing, and so say nothing about what the pictures show.
        alone = len(set(concepts.values())) == len({found[picture.name] for picture in present})
        return "picture" if alone and rule == "name" and not chosen else rule, concepts

    def _label(self, shown: tuple[Shown, ...]) -> Labelling:
        settings, found = self._settings, self._catalogue.find({picture.name for picture in shown})
        if not found:
            raise self._missing(shown, "Pass their folder with --images.")
        concept_by, concepts = self._concepts(shown, found)
        if any(picture.split for picture in shown):
            tested = {concept for picture, concept in concepts.items() if picture.split == "test"}
        else:
            tested = held_out(set(concepts.values()), settings.test_concepts, settings.split_seed)
        trained = set(sorted(set(concepts.values()) - tested)[: settings.concepts])
        if not trained or not tested:
            raise CaiaError(
                f"{'Every' if tested else 'No'} concept ({a_few(sorted(set(concepts.values())))}; by {concept_by}) "
                "is in the test set. Mark whole concepts as test, remove the split column to have them drawn, "
                "or count each picture as a concept with --concept-by picture."
            )

        labels, left_out = {}, {}
        for picture in shown:
            concept = concepts.get(picture)
            if concept in tested and picture.split == "train":
                left_out[picture] = "of a test concept"
            elif concept is not None and concept not in tested and concept not in trained:
                left_out[picture] = "beyond --concepts"
            elif concept is None or picture.name not in found:
                left_out[picture] = "picture missing"
            else:
                labels[picture] = Label(found[picture.name][0], concept, "test" if concept in tested else "train")
        missing = [picture for picture, reason in left_out.items() if reason == "picture missing"]
        if missing and not settings.skip_missing_images:
            raise self._missing(missing, "Restore the files, or leave those trials out with --skip-missing-images.")
        _require_one_concept(labels)
        return Labelling(labels, left_out, dict(found[picture.name] for picture in labels), concept_by)

    def _missing(self, pictures: Sequence[Shown], advice: str) -> CaiaError:
        names = a_few(dict.fromkeys(picture.name for picture in pictures))
        return CaiaError(f"The trials show {names}, which {self._catalogue.place} lacks. {advice}")


def _require_one_concept(labels: Mapping[Shown, Label]) -> None:
    concept_of: dict[str, str] = {}
    for image, concept, _ in labels.values():
        if concept_of.setdefault(image, concept) != concept:
            raise CaiaError(
                f"The trials give {image} two concepts, '{concept_of[image]}' and '{concept}'. Correct the table."
            )
