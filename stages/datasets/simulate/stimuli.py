"""Writes the picture folders, from photographs or generated scenes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from stages.datasets.pictures import load_picture
from stages.datasets.simulate.scenes import SIZE, draw_scene
from stages.datasets.simulate.settings import SimulationSettings
from stages.datasets.things_images import METADATA, is_picture
from stages.datasets.trials import SPLITS, Split
from stages.errors import CaiaError
from stages.parallel import threaded

MOST_TEST_IMAGES = 200
MOST_SCENES = 99_000  # image numbers must stay below the target code, 99999
FOLDERS: dict[Split, str] = {"train": "training_images", "test": "test_images"}

Painter = Callable[[int, int], np.ndarray]  # (concept, exemplar) to RGB bytes


@dataclass(frozen=True)
class Stimuli:
    root: Path
    images: dict[Split, list[str]]  # ids in number order
    exemplars: int

    def paths(self) -> list[Path]:
        return [self.root / FOLDERS[split] / image for split in SPLITS for image in self.images[split]]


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


def write_stimuli(root: Path, settings: SimulationSettings) -> Stimuli:
    drawn = settings.images.isdecimal()
    exemplars = settings.exemplars or (10 if drawn else 4)
    names, tests, paint = _scenes(settings, exemplars) if drawn else _photographs(settings)
    is_test = np.random.default_rng(settings.seed).permutation(len(names)) < tests
    jobs, images, metadata = [], {}, {}
    for split in SPLITS:
        concepts = np.flatnonzero(is_test == (split == "test")).tolist()
        shown = [
            (concept, exemplar, f"{number:05d}_{names[concept]}", f"{names[concept]}_{exemplar + 1:02d}s.jpg")
            for number, concept in enumerate(concepts, start=1)
            for exemplar in range(exemplars if split == "train" else 1)
        ]
        jobs += [
            (concept, exemplar, root / FOLDERS[split] / folder / file) for concept, exemplar, folder, file in shown
        ]
        images[split] = [f"{folder}/{file}" for _, _, folder, file in shown]
        metadata[f"{split}_img_concepts"] = [folder for _, _, folder, _ in shown]
        metadata[f"{split}_img_files"] = [file for _, _, _, file in shown]
        metadata[f"{split}_img_concepts_THINGS"] = [f"{concept + 1:05d}_{names[concept]}" for concept, *_ in shown]

    def save(job: tuple[int, int, Path]) -> None:
        concept, exemplar, path = job
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(paint(concept, exemplar)).save(path, quality=92)

    list(threaded(save, jobs))
    if settings.layout != "ubp":  # UBP's files name their pictures themselves
        np.save(root / METADATA, np.array(metadata))
    return Stimuli(root, images, exemplars)
