"""Times the reading of raw NSD betas against a plain nibabel script, on noise in files of the real shape.

python examples/nsd_benchmark.py DIR [--scans 2] [--volumes 750]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from harness import command, measured
from scipy.io import loadmat, savemat

BETAS = "nsddata_betas/ppdata/subj{:02d}/func1pt8mm/betas_fithrf_GLMdenoise_RR/betas_session{:02d}.nii.gz"
MASK = "nsddata/ppdata/subj{:02d}/func1pt8mm/roi/nsdgeneral.nii.gz"
DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"
STIMULI = "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"
SHAPE, VOXELS, SLOTS, SHARED = (81, 104, 83), 15_724, 10_000, 1000


def plain_means(root, subject, scans, shared=SHARED, each_scan=lambda betas: betas):
    """The mean response to each image id, for training and for test."""
    design, mask = loadmat(root / DESIGN), nibabel.load(root / MASK.format(subject)).get_fdata() > 0
    paths = [root / BETAS.format(subject, scan + 1) for scan in range(scans)]
    betas = np.vstack([each_scan(nibabel.load(path).get_fdata()[mask].T) for path in paths])
    showings = {}, {}
    for slot, trial in zip(design["masterordering"][0], betas, strict=False):
        showings[int(slot <= shared)].setdefault(design["subjectim"][subject - 1, slot - 1] - 1, []).append(trial)
    return [{image: np.mean(trials, 0) for image, trials in split.items()} for split in showings]


def write_stand_in(root, scans, volumes):
    """Noise inside an ellipsoid and zeros around it. The pictures are tiny, so that only the betas count."""
    import h5py

    def place(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    random, mask = np.random.default_rng(0), np.zeros(SHAPE, np.int16)
    brain = sum(axis**2 for axis in np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")) < 1
    mask.flat[random.choice(np.flatnonzero(brain), VOXELS, replace=False)] = 1
    nibabel.Nifti1Image(mask, np.eye(4)).to_filename(place(MASK.format(1)))
    images, order = np.arange(1, SLOTS + 1)[None], random.permutation(3 * SLOTS) % SLOTS + 1
    savemat(place(DESIGN), {"masterordering": order[None], "subjectim": images, "sharedix": images[:, :SHARED]})
    with h5py.File(place(STIMULI), "w") as file:
        file["imgBrick"] = random.integers(0, 256, (SLOTS, 8, 8, 3), np.uint8)
    for scan in range(scans):
        betas = np.zeros((*SHAPE, volumes), np.int16, order="F")
        for volume in range(volumes):
            betas[..., volume][brain] = random.normal(300, 600, brain.sum())
        nibabel.Nifti1Image(betas, np.eye(4)).to_filename(place(BETAS.format(1, scan + 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Gets about 0.5 GB a scan, unless it holds NSD already.")
    parser.add_argument("--scans", type=int, default=2)
    parser.add_argument("--volumes", type=int, default=750)
    parser.add_argument("--only", choices=["write", "plain"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    root = options.folder.resolve()
    if options.only == "write":
        return write_stand_in(root, options.scans, options.volumes)
    if options.only == "plain":
        return plain_means(root, 1, options.scans)
    # Each in a process of its own, which keeps their peaks of memory apart.
    again = [
        sys.executable,
        Path(__file__).resolve(),
        root,
        *f"--scans {options.scans} --volumes {options.volumes}".split(),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        if not root.exists():
            measured([*again, "--only", "write"], scratch)
        ours = command("reconstruct", "prepare", "--source", root, "--subject", 1, "--scans", options.scans)
        for name, words in {"nibabel get_fdata": [*again, "--only", "plain"], "caia": ours}.items():
            print("{:18} {:6.1f} s {:6.2f} GB".format(name, *measured(words, scratch)))


if __name__ == "__main__":
    main()
