"""Writes the same simulated trials as raw NSD, as Brain-Diffuser processes them, or as Algonauts 2023 does."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from stages.datasets.fmri import finding
from stages.datasets.fmri.captions import PER_PICTURE
from stages.datasets.fmri.study import from_extra
from stages.datasets.simulate.settings import FIELD_SIZE, SimulationSettings
from stages.datasets.simulate.stimuli import concepts
from stages.datasets.simulate.voxels import Experiment
from stages.parallel import progress, threaded


@dataclass(frozen=True)
class Release:
    root: Path
    experiment: Experiment
    pictures: np.ndarray
    captions: np.ndarray
    scans: int

    def path(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_design(self, folder: str) -> None:
        slots, images, shared = self.experiment.slots, self.experiment.images, self.experiment.shared
        design = {"masterordering": slots[None] + 1, "subjectim": images + 1, "sharedix": images[:1, :shared] + 1}
        savemat(self.path(folder, finding.DESIGN), design)

    def means(self, subject: int, trials: np.ndarray, images: np.ndarray) -> np.ndarray:
        shown = self.experiment.shown(subject)
        return np.array([trials[shown == image].mean(0) for image in images])


def _raw(release: Release, subject: int, betas: np.ndarray) -> None:
    nibabel, h5py = (from_extra(name, "Simulating raw NSD") for name in ("nibabel", "h5py"))
    if subject == 1:
        release.write_design(finding.DESIGN_FOLDER)
        np.save(release.path(finding.CAPTIONS), release.captions)
        with h5py.File(release.path(finding.STIMULI_FOLDER, finding.STIMULI), "w") as file:
            file.create_dataset("imgBrick", data=release.pictures, chunks=(1, *release.pictures.shape[1:]))
    random, voxels = np.random.default_rng(subject), betas.shape[1]
    shape = tuple(int(np.cbrt(2 * voxels)) + extra for extra in (0, 2, 1))
    mask = random.integers(-1, 1, shape, np.int16)
    mask.flat[random.choice(mask.size, voxels, replace=False)] = 1
    nibabel.Nifti1Image(mask, np.eye(4)).to_filename(release.path(finding.MASKS.format(subject), "nsdgeneral.nii.gz"))
    for scan, trials in enumerate(np.split(betas, release.scans), start=1):
        volumes = random.integers(-300, 300, (*shape, len(trials)), np.int16)
        volumes[mask > 0] = trials.T
        path = release.path(finding.BETAS.format(subject), f"betas_session{scan:02d}.nii.gz")
        nibabel.Nifti1Image(volumes, np.eye(4)).to_filename(path)


def _brain_diffuser(release: Release, subject: int, betas: np.ndarray) -> None:
    slots = np.array(list(dict.fromkeys(release.experiment.slots.tolist())))
    is_test = slots < release.experiment.shared
    for split, chosen in {"train": slots[~is_test], "test": slots[is_test]}.items():
        images = release.experiment.images[subject - 1, chosen]
        arrays = {
            "responses": release.means(subject, betas, images),
            "pictures": release.pictures[images].astype(np.float64),
            "captions": release.captions[images],
        }
        for kind, array in arrays.items():
            np.save(
                release.path(f"processed_data/subj{subject:02d}", finding.processed_name(split, kind, subject)), array
            )


def _algonauts(release: Release, subject: int, betas: np.ndarray) -> None:
    """With NSD's design beside it, which tells the test pictures."""
    release.write_design(".")
    folder, images = f"subj{subject:02d}", np.arange(len(release.pictures))
    scored = np.vstack([(scan - scan.mean(0)) / (scan.std(0) + 1e-9) for scan in np.split(betas, release.scans)])
    sides = np.array_split(release.means(subject, scored, images).astype(np.float32), 2, axis=1)
    for side, vertices in zip(("lh", "rh"), sides, strict=True):
        np.save(release.path(folder, finding.SURFACE.format(side)), vertices)
    for image, picture in enumerate(release.pictures):
        name = f"train-{image + 1:04d}_nsd-{image:05d}.png"
        Image.fromarray(picture).save(release.path(folder, finding.SURFACE_PICTURES, name), compress_level=1)


WRITERS: dict[str, Callable[[Release, int, np.ndarray], None]] = {
    "raw": _raw,
    "brain-diffuser": _brain_diffuser,
    "algonauts": _algonauts,
}


def _resized(picture: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR))


def write_nsd(root: Path, settings: SimulationSettings) -> tuple[dict[str, int], list[Path]]:
    """The number of pictures, and the files that hold responses."""
    names, is_test, exemplars, paint = concepts(settings)
    jobs = [(concept, each) for concept, test in enumerate(is_test) for each in range(1 if test else exemplars)]
    pictures = np.array(list(threaded(lambda job: _resized(paint(*job), settings.picture_size), jobs)))
    seen = np.array([_resized(picture, FIELD_SIZE) for picture in pictures])
    named = (names[concept].replace("_", " ") for concept, _ in jobs)
    captions = np.array([[f"a picture of {name}", name, *[""] * (PER_PICTURE - 2)] for name in named])
    experiment = Experiment.planned(is_test[[concept for concept, _ in jobs]], settings)
    release = Release(root, experiment, pictures, captions, settings.days)
    with progress("simulating", settings.subjects, "subject") as bar:
        for subject in range(1, settings.subjects + 1):
            WRITERS[settings.layout](release, subject, experiment.betas(subject, seen, settings))
            bar.update()
    responses = [path for pattern in ("betas_session*", "*fmri*.npy") for path in sorted(root.rglob(pattern))]
    return {"train_images": len(jobs) - experiment.shared, "test_images": experiment.shared}, responses
