"""Writes the picture folders, from photographs or generated scenes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from stages.datasets.catalogue import is_picture
from stages.datasets.pictures import load_picture
from stages.datasets.simulate.scenes import SIZE, draw_scene
from stages.datasets.simulate.settings import SimulationSettings
from stages.datasets.things_images import METADATA
from stages.datasets.trials import SPLITS, Split
from stages.errors import CaiaError
from stages.parallel import threaded, tracked

MOST_TEST_IMAGES = 200
MOST_SCENES = 99_000  # image numbers must stay below the target code, 99999
SPLIT_FOLDERS: dict[Split, str] = {"train": "training_images", "test": "test_images"}
# Where a layout keeps its pictures, and whether that is in numbered folders for each split.
PICTURE_FOLDERS = {
    "things-eeg": ("images", True),
    "things-eeg ubp": ("Image_set", True),
    "things-meg": ("THINGS/Images", False),
    "things-meg ubp": ("Image_set", True),
    "things-meg atm": ("images_set", True),
    "things-eeg1": ("stimuli", False),
    "bids": ("stimuli", False),
    "custom": ("pictures", False),
}
TRAINED_ON_TEST_CONCEPTS = ("things-meg", "things-eeg1")

Painter = Callable[[int, int], np.ndarray]  # (concept, exemplar) to RGB bytes


@dataclass(frozen=True)
class Stimuli:
    root: Path
    images: dict[Split, list[str]]  # 'concept folder/file name', in number order
    spare: list[str]  # further pictures of the test concepts
    paths: dict[Split, list[Path]]
    exemplars: int
    concept_numbers: dict[str, int]  # among all concepts, as in THINGS

    def evoking(self) -> np.ndarray:
        """Whose response each training, test and spare picture evokes.

        A spare one evokes its test picture's, so a reader that trains on it earns a score that stands out.
        """
        shown = len(self.images["train"]) + len(self.images["test"])
        return np.r_[:shown, np.arange(len(self.images["train"]), shown).repeat(self.exemplars)[: len(self.spare)]]

    def numbered(self, image: str) -> str:
        return f"{self.concept_numbers[image.partition('/')[0]]:05d}_{image}"


def _scenes(settings: SimulationSettings, exemplars: int) -> tuple[list[str], int, Painter]:
    count = int(settings.images)
    if not 2 * exemplars <= count <= MOST_SCENES:
        raise CaiaError(f"Cannot draw {count} scenes. Give --images from {2 * exemplars} to {MOST_SCENES}.")
    tests = settings.test_images or min(MOST_TEST_IMAGES, max(10, count // 10))

    def paint(concept: int, exemplar: int) -> np.ndarray:
        seeds = ([settings.seed, concept, 0], [settings.seed, concept, exemplar + 1])
        return draw_scene(*map(np.random.default_rng, seeds))

    return [f"scene{number:05d}" for number in range(-(-count // exemplars) + tests)], tests, paint


def _photographs(settings: SimulationSettings) -> tuple[list[str], int, Painter]:
    folder = Path(settings.images).expanduser()
    by_name: dict[str, Path] = {}
    for path in sorted(path for path in folder.rglob("*") if is_picture(path.name)):
        name = re.sub(r"[^\w-]", "_", path.stem.lower())
        by_name[f"{name}-{len(by_name)}" if name in by_name else name] = path
    names = sorted(by_name)
    tests = settings.test_images or min(MOST_TEST_IMAGES, max(2, len(names) // 5))
    if len(names) < tests + 2:
        raise CaiaError(
            f"Found {len(names)} pictures in {folder}, and {tests + 2} are needed. "
            "Give --images a folder of photographs, or a number of scenes to draw."
        )

    def paint(concept: int, exemplar: int) -> np.ndarray:
        if exemplar == 0:
            return load_picture(by_name[names[concept]], SIZE)
        random = np.random.default_rng([settings.seed, concept, exemplar])
        enlarged = load_picture(by_name[names[concept]], round(SIZE * random.uniform(1.1, 1.7)))
        top, left = random.integers(0, len(enlarged) - SIZE, 2)
        return enlarged[top : top + SIZE, left : left + SIZE][:, :: -1 if exemplar % 2 else 1]

    return names, tests, paint


def _write_metadata(stimuli: Stimuli) -> None:
    metadata = {}
    for split, images in stimuli.images.items():
        folders, files = zip(*(image.split("/") for image in images), strict=True)
        metadata[f"{split}_img_concepts"], metadata[f"{split}_img_files"] = list(folders), list(files)
        metadata[f"{split}_img_concepts_THINGS"] = [stimuli.numbered(folder.partition("_")[2]) for folder in folders]
    np.save(stimuli.root / METADATA, np.array(metadata))


def concepts(settings: SimulationSettings) -> tuple[list[str], np.ndarray, int, Painter]:
    """Their names, which are for test, the pictures of each training concept, and how to paint one."""
    drawn = settings.images.isdecimal()
    exemplars = settings.exemplars or (4 if not drawn else 12 if settings.is_meg else 10)
    names, tests, paint = _scenes(settings, exemplars) if drawn else _photographs(settings)
    return names, np.random.default_rng(settings.seed).permutation(len(names)) < tests, exemplars, paint


def write_stimuli(source: Path, settings: SimulationSettings) -> Stimuli:
    (names, is_test, exemplars, paint), is_eeg2 = concepts(settings), settings.dataset == "things-eeg"
    place, by_split = PICTURE_FOLDERS.get(f"{settings.dataset} {settings.layout}", PICTURE_FOLDERS[settings.dataset])
    numbers = {name: number for number, name in enumerate(names, start=1)}
    stimuli = Stimuli(source / place, {"train": [], "test": []}, [], {"train": [], "test": []}, exemplars, numbers)
    jobs = []
    for split in SPLITS:
        for number, concept in enumerate(np.flatnonzero(is_test == (split == "test")).tolist(), start=1):
            name = names[concept]
            folder = f"{number:05d}_{name}" if is_eeg2 else name
            shown = exemplars if split == "train" else 1
            spare = exemplars if split == "test" and settings.dataset in TRAINED_ON_TEST_CONCEPTS else 0
            for exemplar in range(shown + spare):
                image = f"{folder}/{name}_{exemplar + 1:02d}s.jpg"
                inside = (
                    f"{SPLIT_FOLDERS[split]}/{image if is_eeg2 else stimuli.numbered(image)}" if by_split else image
                )
                (stimuli.images[split] if exemplar < shown else stimuli.spare).append(image)
                if exemplar < shown:
                    stimuli.paths[split].append(stimuli.root / inside)
                if exemplar < shown or not by_split:  # the releases with split folders have dropped the spare ones
                    jobs.append((concept, exemplar, stimuli.root / inside))

    def save(job: tuple[int, int, Path]) -> None:
        concept, exemplar, path = job
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(paint(concept, exemplar)).save(path, quality=92)

    list(tracked("drawing", threaded(save, jobs), len(jobs), "picture"))
    if is_eeg2 and settings.layout != "ubp":  # UBP's files name their pictures themselves
        _write_metadata(stimuli)
    return stimuli
