"""Generated pictures that show how large a network's activations get. They are the same for every data set."""

import cv2
import numpy as np

from stages.saliency.backends import fine_grained
from stages.saliency.blur import SIZE, blur_pair

LEAVES = 600
SMALLEST, LARGEST = 3, 110  # radii in pixels


def _leaves(rng: np.random.Generator) -> np.ndarray:
    """Overlapping ellipses of all sizes, which have much of the statistics of photographs."""
    picture = np.full((SIZE, SIZE, 3), rng.integers(0, 256, 3), np.uint8)
    colour, contrast, saturation = rng.uniform(60, 200, 3), rng.uniform(30, 90), rng.uniform(5, 70)
    for radius in np.sort(rng.uniform(LARGEST**-2, SMALLEST**-2, LEAVES)) ** -0.5:
        shade = colour + rng.normal(0, contrast) + rng.normal(0, saturation, 3)
        centre, axes = rng.uniform(0, SIZE, 2), 2 * radius * rng.lognormal(0, 0.7, 2)
        outline = centre.tolist(), axes.tolist(), rng.uniform(0, 180)
        cv2.ellipse(picture, outline, shade.clip(0, 255).tolist(), -1, cv2.LINE_AA)
    return picture


def calibration_pictures(count: int, sharpness: float) -> np.ndarray:
    """Bytes (count, 3, SIZE, SIZE): each blurred copy in turn, at most `sharpness` sharp."""
    rng = np.random.default_rng(0)
    pictures = (_leaves(rng) for _ in range(count))
    fading = 3 * (sharpness < 1)
    return np.array(
        [blur_pair(each, fine_grained(each), 1 - sharpness, fading)[at % 2] for at, each in enumerate(pictures)]
    )
