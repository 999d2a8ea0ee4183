"""Montabone and Soto's fine-grained saliency (2010). It gives the map of OpenCV's detector, three times faster."""

from functools import cache

import cv2
import numpy as np

REACHES = (12, 24, 48, 28, 56, 112)  # pixels from the centre to the edge of each surround


@cache
def _neighbours(height: int, width: int, reach: int) -> np.ndarray:
    """How many pixels surround each one."""
    spans = [
        (np.arange(side) + reach + 1).clip(max=side) - (np.arange(side) - reach + 1).clip(0) for side in (height, width)
    ]
    return (np.outer(*spans) - 1).astype(np.float32)


def _levels(contrast: np.ndarray) -> np.ndarray:
    return (255.0 * (contrast / max(contrast.max(), np.float32(1))).astype(np.float64)).astype(np.int32)


def centre_surround(grey: np.ndarray) -> np.ndarray:
    """How much each pixel is brighter or darker than its surrounds, in 0..1."""
    for _ in range(2):
        grey = cv2.GaussianBlur(grey, (3, 3), 0)
    (height, width), margin, centre = grey.shape, max(REACHES), grey.astype(np.float32)
    sums = np.pad(cv2.integral(grey, sdepth=cv2.CV_32F), margin, "edge")
    brighter, signed = np.zeros((2, height, width), np.float32)
    for reach in REACHES:
        starts = margin + 1 - reach, margin + 1 + reach
        top, bottom, left, right = (slice(start, start + side) for side in grey.shape for start in starts)
        surround = sums[bottom, right] + sums[top, left] - sums[bottom, left] - sums[top, right]
        contrast = np.trunc(centre - (surround - centre) / _neighbours(height, width, reach))
        brighter += np.maximum(contrast, 0)
        signed += contrast
    on, off = _levels(brighter), _levels(brighter - signed)
    return (255 * (on + off) // max(on.max(), off.max(), 1)).astype(np.uint8) * np.float32(1 / 255)
