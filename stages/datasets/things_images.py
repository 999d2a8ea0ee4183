"""The pictures of THINGS-EEG2. An image id is 'concept folder/file name'."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from stages.datasets.catalogue import is_picture
from stages.datasets.folders import walk
from stages.datasets.pickles import read_dictionary
from stages.datasets.settings import SourceSettings
from stages.datasets.trials import SPLITS, AbsentError, Shown, Split
from stages.errors import CaiaError, a_few

SPLIT_FOLDERS: dict[str, Split] = {"training_images": "train", "train_images": "train", "test_images": "test"}
METADATA = "image_metadata.npy"


def outside_pictures(folder: str) -> bool:
    return folder.lower() not in SPLIT_FOLDERS


def concept_of(image: str) -> str:
    """Folder numbers restart in each split, so only the name identifies a concept."""
    return re.sub(r"^\d+_", "", image.partition("/")[0]).lower()


def _folder_number(image: str) -> int:
    number = re.match(r"\d+(?=_)", image)
    return int(number[0]) if number else 0


def _find_split_folders(settings: SourceSettings) -> dict[Split, Path]:
    start, found = settings.picture_folder or settings.folder, []
    for folder, subfolders, _ in walk(start, outside_pictures):
        # In sorted order, so that training_images wins over train_images.
        splits = {SPLIT_FOLDERS[name.lower()]: folder / name for name in subfolders if not outside_pictures(name)}
        if len(splits) == len(SPLITS):
            found.append(splits)
    # UBP ships the originals and resized copies. The originals are the same in every release.
    originals = [splits for splits in found if "resize" not in splits["test"].parent.name.lower()]
    found = originals or found
    if not found:
        raise AbsentError(
            f"Found no training_images and test_images folders in {start}. Pass the folder that holds them with "
            f"--images, or run: {settings.download_command(only='pictures')}"
        )
    if len(found) > 1:
        places = a_few(str(splits["test"].parent) for splits in found)
        raise CaiaError(f"Found several sets of pictures: {places}. Choose one with --images.")
    return found[0]


class ThingsImages:
    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        folders = _find_split_folders(settings)
        self.root = folders["test"].parent
        self._listed: dict[Split, list[str]] = {}
        self._files: dict[str, str] = {}
        for split, folder in folders.items():
            if (folder / folder.name).is_dir():  # Windows unpacks an archive into a folder of its name
                folder /= folder.name
            concepts = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir() and entry.name[0] != ".")
            self._listed[split] = [
                f"{concept}/{name}"
                for concept in concepts
                for name in sorted(os.listdir(folder / concept))
                if is_picture(name)
            ]
            if not self._listed[split]:
                raise CaiaError(f"{folder} holds no concept folders with pictures. Unpack the pictures again.")
            self._files |= {image: f"{folder}/{image}" for image in self._listed[split] if self._wanted(image, split)}

    def _wanted(self, image: str, split: Split) -> bool:
        limit = self._settings.concepts
        return split == "test" or limit is None or _folder_number(image) <= limit

    def files(self, shown: Sequence[Shown]) -> dict[str, str]:
        return self._files

    def labels(self, shown: Sequence[Shown]) -> list[tuple[str, str, Split]]:
        listed = ((image, split) for split, images in self._listed.items() for image in images)
        return [(image, concept_of(image), split) for image, split in listed if image in self._files]

    def naming(self, shown: Sequence[Shown]) -> object:
        return [sorted(self._files), None if isinstance(self._numbering, str) else self._numbering]

    @cached_property
    def _numbering(self) -> dict[Split, list[str]] | str:
        """The image id of each image number, or why that cannot be known."""
        for folder in (self.root, self.root.parent, self._settings.folder):
            if (folder / METADATA).exists():
                return _read_metadata(folder / METADATA)
        # One lost file would shift every later number, so a listing is trusted only if it is regular.
        for split, images in self._listed.items():
            counts = Counter(image.partition("/")[0] for image in images)
            usual = Counter(counts.values()).most_common(1)[0][0]
            for number, (concept, count) in enumerate(counts.items(), start=1):
                if _folder_number(concept) != number:
                    return f"the {split} pictures of concept number {number} are missing from {self.root}"
                if count != usual:
                    return f"{concept} in {self.root} has {count} pictures, while other concepts have {usual}"
        return self._listed

    def numbered(self, split: Split) -> np.ndarray:
        numbering = self._numbering
        if isinstance(numbering, str):
            raise CaiaError(
                f"Cannot tell which picture each trial showed: {numbering}. "
                f"Restore the files, or put {METADATA} (https://osf.io/y63gw/) beside the picture folders."
            )
        return np.array(numbering[split])

    def in_use(self, images: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
        """Which trials have a picture to use, the ids of those as the files spell them, and why the rest have none."""
        on_disk = {image.lower(): image for image in self._listed[split]}
        names, name_of_trial = np.unique(images, return_inverse=True)
        wanted = [name for name in names.tolist() if self._wanted(name, split)]
        missing = [name for name in wanted if name.lower() not in on_disk]
        if missing and not self._settings.skip_missing_images:
            raise CaiaError(
                f"The recordings show {a_few(missing)}, which {self.root} lacks. "
                "Restore the files, or leave those trials out with --skip-missing-images."
            )
        spelling = {name: on_disk.get(name.lower(), "") for name in wanted}
        spelt = np.array([spelling.get(name, "") for name in names.tolist()], str)[name_of_trial]
        used, lost = spelt != "", int(np.isin(images, missing).sum())
        return used, spelt[used], {"picture missing": lost, "beyond --concepts": int((~used).sum()) - lost}


def _read_metadata(path: Path) -> dict[Split, list[str]]:
    content = read_dictionary(path)
    try:
        return {
            split: [
                f"{concept}/{name}"
                for concept, name in zip(
                    content[f"{split}_img_concepts"][:], content[f"{split}_img_files"][:], strict=True
                )
            ]
            for split in SPLITS
        }
    except (KeyError, TypeError, ValueError):
        raise CaiaError(f"{path} lacks the lists of concepts and file names. Download it again.") from None
