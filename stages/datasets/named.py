"""What the data sets whose trials name their pictures have in common: everything but finding those names."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from stages.datasets.catalogue import Catalogue, ThingsCatalogue
from stages.datasets.folders import is_placeholder, require_downloaded
from stages.datasets.formats import parts_of
from stages.datasets.labels import NamedPictures
from stages.datasets.naming import require_one_person
from stages.datasets.settings import SourceSettings
from stages.datasets.trials import SPLITS, AbsentError, Recording, Shown, Trials
from stages.errors import CaiaError

THINGS_FOLDER = "things-images"  # beside the sources, since THINGS-MEG and THINGS-EEG1 share its 12 GB
PICTURES_AS_CONCEPTS = (
    "Each picture counts as its own concept, so test pictures are new but may show the kinds of thing trained on."
)


@dataclass(frozen=True)
class Run:
    """A recording, and the picture at each of its marked places."""

    recording: Recording
    places: np.ndarray
    shown: Sequence[Shown]
    lost: Sequence[tuple[Shown, str]] = ()  # the table's trials that have no place, and why


class NamedSource(ABC):
    names_pictures = True

    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self.root = settings, settings.folder
        self.runs = lru_cache(1)(self._runs)

    @abstractmethod
    def _find(self) -> Mapping[str, Sequence[Path]]:
        """Each subject's recordings, from file names alone."""

    @abstractmethod
    def _absent(self) -> str:
        """What to say when there are none."""

    @abstractmethod
    def _needed(self, subject: str) -> Mapping[str, Path]: ...

    @abstractmethod
    def _catalogue(self) -> Catalogue | ThingsCatalogue: ...

    @abstractmethod
    def recordings(self, subject: str) -> Sequence[Recording]: ...

    @abstractmethod
    def _runs(self, subject: str) -> list[Run]: ...

    @cached_property
    def found(self) -> Mapping[str, Sequence[Path]]:
        return self._find()

    @property
    def subjects(self) -> list[str]:
        if not self.found:
            raise AbsentError(self._absent())
        return sorted(self.found)

    @property
    def unusable(self) -> Mapping[str, str]:
        return {
            subject: "not downloaded"
            for subject, paths in self.found.items()
            if all(any(map(is_placeholder, parts_of(path))) for path in paths)
        }

    @cached_property
    def pictures(self) -> NamedPictures:
        return NamedPictures(self._catalogue(), self.settings)

    def _things_catalogue(self) -> ThingsCatalogue:
        given = self.settings.picture_folder
        roots = [given] if given else [self.root, self.root.parent / THINGS_FOLDER]
        return ThingsCatalogue(roots, self.settings.download_command(only="pictures"))

    def _on_chosen_days(self, subject: str, day_of: Mapping[Path, int]) -> dict[Path, int]:
        require_one_person(subject, day_of, self.root)
        if absent := set(self.settings.day) - set(day_of.values()):
            raise CaiaError(f"{self.root} has no day {min(absent)} of {subject}. Choose another --day.")
        return {path: day for path, day in day_of.items() if day in (self.settings.day or [day])}

    def files(self, subject: str) -> Mapping[str, Path]:
        files = self._needed(subject)
        require_downloaded(files.values())
        return files

    def shown(self, subject: str) -> list[Shown]:
        return sorted({picture for run in self.runs(subject) for picture in run.shown})

    def trials(self, subject: str) -> list[Trials]:
        labelling, trials = self.pictures.labelling(tuple(self.shown(subject))), []

        def split_of(picture: Shown) -> str:
            return label.split if (label := labelling.labels.get(picture)) else picture.split or "train"

        for run in self.runs(subject):
            recording = run.recording
            if labelling.concept_by == "picture":
                recording = replace(recording, cautions=(*recording.cautions, PICTURES_AS_CONCEPTS))
            labels = [labelling.labels.get(picture) for picture in run.shown]
            for split in SPLITS:
                mine = {row: label for row, label in enumerate(labels) if label and label.split == split}
                unused = (picture for picture in run.shown if split_of(picture) == split)
                lost = (why for picture, why in run.lost if split_of(picture) == split)
                trials.append(
                    Trials(
                        recording=recording,
                        split=split,
                        places=run.places[list(mine)],
                        images=np.array([label.image for label in mine.values()], str),
                        concepts=np.array([label.concept for label in mine.values()], str),
                        left_out=Counter([*filter(None, map(labelling.left_out.get, unused)), *lost]),
                    )
                )
        return trials
