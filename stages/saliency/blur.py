"""The two blurred copies of a picture (the paper's equations 1 to 4)."""

from functools import cache

import cv2
import numpy as np

SIZE = 224
KERNEL = 51  # OpenCV derives sigma 8 from this


@cache
def _centre_bias(g: float) -> np.ndarray:
    down, across = np.indices((SIZE, SIZE)) - SIZE // 2
    distance = np.hypot(down, across) / np.hypot(SIZE // 2, SIZE // 2)
    return np.exp(-g * distance).astype(np.float32)


def blur_pair(picture: np.ndarray, saliency: np.ndarray, w0: float, g: float) -> np.ndarray:
    """(2, 3, SIZE, SIZE) bytes: the copy that is sharpest where salient, then the one sharpest in the middle."""
    blurred = cv2.GaussianBlur(picture, (KERNEL, KERNEL), 0)
    sharpness = ((1 - w0) * saliency, (1 - w0) * _centre_bias(g))
    return np.stack([cv2.blendLinear(picture, blurred, w, 1 - w).transpose(2, 0, 1) for w in sharpness])
