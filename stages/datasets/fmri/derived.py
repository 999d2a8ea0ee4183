"""NSD as others have processed it: Brain-Diffuser's arrays, and the Algonauts 2023 challenge."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from stages.datasets.fmri.captions import read_captions
from stages.datasets.fmri.containers import variable
from stages.datasets.fmri.design import BETA_SCALE, by_first_showing, image_ids, read_design
from stages.datasets.fmri.finding import DESIGN
from stages.datasets.fmri.pixels import PictureArray, PictureFiles
from stages.datasets.fmri.plain import numbered_part, require_paired
from stages.datasets.fmri.study import UNSPLIT, Part, Study
from stages.datasets.trials import SPLITS
from stages.errors import CaiaError

ON_THE_SURFACE = (
    "Algonauts 2023 gives surface vertices, z-scored over whole scans with their test trials, "
    "so scores are not comparable with those from voxels."
)
NOT_THE_USUAL_SPLIT = f"The test pictures are not those of the papers. For theirs, put {DESIGN} in the source folder."


def read_brain_diffuser(files: Mapping[str, Path]) -> Study:
    parts: dict[str, Part] = {}
    for split in SPLITS:
        responses, pictures = variable(files[f"{split} responses"]), variable(files[f"{split} pictures"], dimensions=4)
        require_paired(responses, pictures)
        described = files.get(f"{split} captions")
        captions = read_captions(described, pictures.shape[0]) if described else None
        parts[split] = numbered_part(split, responses.as_rows(), PictureArray(pictures), captions)
    return Study(parts, scale=BETA_SCALE)


def read_algonauts(files: Mapping[str, Path], subject: int) -> Study:
    """The challenge withholds its test fMRI, so the test rows are NSD's shared pictures among its training rows."""
    sides = [variable(files[side]) for side in ("lh", "rh")]
    named = ((re.fullmatch(r"pictures/train-(\d+)_nsd-(\d+)\.\w+", name), path) for name, path in files.items())
    listed = sorted((int(match[1]), int(match[2]), path) for match, path in named if match)
    for side in sides:
        if len(listed) != side.shape[0] or [row for row, _, _ in listed] != list(range(1, len(listed) + 1)):
            raise CaiaError(
                f"{side} has {side.shape[0]:,} rows, and each needs one picture, from train-0001_nsd-NNNNN.png on. "
                f"Found {len(listed):,} such pictures. Unpack training_images again, or give it with --images."
            )
    responses, images = np.hstack([side.as_rows() for side in sides]), np.array([image for _, image, _ in listed])
    whole = Part(responses, image_ids(images), np.arange(len(images)), PictureFiles([path for *_, path in listed]))
    if "design" not in files:
        return Study({UNSPLIT: whole}, cautions=[ON_THE_SURFACE, NOT_THE_USUAL_SPLIT])
    design = read_design(files["design"], subject)
    place = {image: place for place, image in enumerate(by_first_showing(design.shown).tolist())}
    if not place.keys() >= set(images.tolist()):
        raise CaiaError(
            f"By {files['design']}, subject {subject} did not see all of these pictures. Check the folder's number."
        )
    rows = np.argsort([place[image] for image in images.tolist()])  # as in the other layouts
    is_test = np.isin(images[rows], design.shared)
    return Study({"train": whole.only(rows[~is_test]), "test": whole.only(rows[is_test])}, cautions=[ON_THE_SURFACE])
