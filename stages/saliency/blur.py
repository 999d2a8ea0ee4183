"""Blurred copies of a picture: the paper's pair (equations 1 to 4), and the blurs that other methods use."""

from functools import cache

import cv2
import numpy as np

SIZE = 224
KERNEL = 51  # OpenCV derives sigma 8 from this


@cache
def _centre_bias(g: float, reach: int = SIZE // 2) -> np.ndarray:
    down, across = np.indices((SIZE, SIZE)) - SIZE // 2
    distance = np.minimum(1, np.hypot(down, across) / np.hypot(reach, reach))
    return np.exp(-g * distance).astype(np.float32)


def even_blur(picture: np.ndarray, kernel: int) -> np.ndarray:
    return cv2.GaussianBlur(picture, (kernel, kernel), 0)


def ubp_blur(picture: np.ndarray, kernel: int) -> np.ndarray:
    """UBP's centre blur. It measures distance against the nearest corner, where the paper takes the farthest."""
    sharpness = 0.5 * _centre_bias(3, SIZE // 2 - 1)
    return cv2.blendLinear(picture, even_blur(picture, kernel), sharpness, 1 - sharpness)


def blur_pair(picture: np.ndarray, saliency: np.ndarray, w0: float, g: float) -> np.ndarray:
    """(2, 3, SIZE, SIZE) bytes: the copy that is sharpest where salient, then the one sharpest in the middle."""
    blurred = even_blur(picture, KERNEL)
    sharpness = ((1 - w0) * saliency, (1 - w0) * _centre_bias(g))
    return np.array([cv2.split(cv2.blendLinear(picture, blurred, w, 1 - w)) for w in sharpness])
