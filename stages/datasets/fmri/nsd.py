"""The Natural Scenes Dataset as released: one file of single-trial betas for each scan."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from stages.datasets.fmri.betas import open_image, read_betas, read_mask
from stages.datasets.fmri.captions import read_captions
from stages.datasets.fmri.containers import variable
from stages.datasets.fmri.design import BETA_SCALE, by_first_showing, image_ids, read_design
from stages.datasets.fmri.pixels import PictureArray
from stages.datasets.fmri.study import Part, Study, check_size
from stages.errors import CaiaError
from stages.parallel import progress, threaded
from stages.workspace.checksums import keep, kept


def _trials_per_scan(scans: list[Path], mask: np.ndarray, trials: int) -> int:
    shapes = [open_image(path, 4).shape for path in scans]
    volumes = shapes[0][3]
    for path, shape in zip(scans, shapes, strict=True):
        if shape[:3] != mask.shape:
            raise CaiaError(
                f"{path} has volumes of {shape[:3]} voxels, but the mask has {mask.shape}. "
                "Take both from the same subject's func1pt8mm folder."
            )
        if not volumes or shape[3] != volumes or trials % volumes or len(scans) * volumes > trials:
            raise CaiaError(
                f"{path} has {shape[3]} volumes, and the first of the {len(scans)} scans has {volumes}. That does not "
                f"fit the design's {trials:,} trials in equal scans. Download the files again."
            )
    return volumes


def _kept_betas(path: Path, mask: np.ndarray, scratch: Path) -> np.ndarray:
    """A killed command then unpacks no scan twice."""
    note = scratch / f"{path.name}.betas"
    if earlier := kept(note):
        return np.load(io.BytesIO(earlier))
    np.save(content := io.BytesIO(), betas := read_betas(path, mask))
    keep(note, content.getvalue())
    return betas


def read_raw(files: Mapping[str, Path], subject: int, scratch: Path) -> Study:
    """One row for each picture, the mean of its showings, in the order of the first showing."""
    scans = [path for name, path in files.items() if name.startswith("scan")]
    design, mask = read_design(files["design"], subject), read_mask(files["mask"])
    volumes, stimuli = _trials_per_scan(scans, mask, len(design.shown)), variable(files["pictures"], "imgBrick", 4)
    shown, voxels = design.shown[: len(scans) * volumes], int(mask.sum())
    if shown.max() >= stimuli.shape[0]:
        raise CaiaError(
            f"{stimuli} has {stimuli.shape[0]:,} pictures, but the design shows number {shown.max() + 1:,}. "
            "Use the whole file."
        )
    images = by_first_showing(shown)
    images = images[np.argsort(np.isin(images, design.shared), kind="stable")]  # the training ones first
    check_size(len(images), voxels, files["mask"])
    picture = PictureArray(stimuli)
    captions = read_captions(files["captions"], stimuli.shape[0], images) if "captions" in files else None

    row_of = {image: row for row, image in enumerate(images.tolist())}
    rows, means = np.array([row_of[image] for image in shown.tolist()]), np.zeros((len(images), voxels), np.float32)
    with progress("betas", len(scans), "scan") as bar:
        read = threaded(lambda path: _kept_betas(path, mask, scratch), scans)
        for rows_of_scan, betas in zip(rows.reshape(-1, volumes), read, strict=True):
            for row, trial in zip(rows_of_scan, betas, strict=True):
                means[row] += trial
            bar.update()
    means /= np.bincount(rows).astype(np.float32)[:, None]

    whole, first_test = (
        Part(means, image_ids(images), images, picture, captions),
        np.sum(~np.isin(images, design.shared)),
    )
    parts = {"train": whole.only(slice(first_test)), "test": whole.only(slice(first_test, None))}
    return Study(parts, {"scans": len(scans), "trials": len(shown)}, scale=BETA_SCALE)
