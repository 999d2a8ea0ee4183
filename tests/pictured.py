"""Small pictures, and responses to them, for the tests of scoring and refining."""

import numpy as np
from PIL import Image


def scenes(count, size=(32, 32), seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([np.asarray(Image.fromarray(each).resize(size[::-1])) for each in coarse])


def save_pairs(root, mine, seen):
    for name, pictures in (("mine", mine), ("seen", seen)):
        (root / name).mkdir(exist_ok=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(root / name / f"{number}.png")


def save_study(folder, test_rows=(30, 31, 32), captions=False):
    """Brain-Diffuser's layout: 30 training pictures, with voxels that mix their pixels."""
    pictures = scenes(40, (16, 16))
    responses = pictures.reshape(40, -1) @ np.random.default_rng(0).normal(size=(768, 60))
    texts = np.array([["a " + ("light" if each.mean() > 127 else "dark"), "a blur", "", "", ""] for each in pictures])
    (folder / "subj01").mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", list(range(30))), ("test", list(test_rows))):
        arrays = {"fmriavg_nsdgeneral": responses, "stim": pictures} | ({"cap": texts} if captions else {})
        for name, values in arrays.items():
            np.save(folder / f"subj01/nsd_{split}_{name}_sub1.npy", values[rows])
