"""Resizing, PixCorr and SSIM. Pictures are (height, width, 3): bytes as they come, 0..1 floats once resized."""

import cv2
import numpy as np
from PIL import Image

from stages.reconstruct.metrics.correlation import BLANK
from stages.reconstruct.metrics.protocols import BRAIN_DIFFUSER, MINDEYE, PIXEL_SIZE

MINDEYE_FIRST_SIZE = 256
GREY = np.array([[0.2125, 0.7154, 0.0721]], np.float32)
REACH = 5
WINDOW = cv2.getGaussianKernel(2 * REACH + 1, 1.5)
C1, C2 = 0.01**2, 0.03**2


def resized_bytes(picture: np.ndarray, height: int, width: int, how: Image.Resampling) -> np.ndarray:
    if picture.shape[:2] == (height, width):
        return picture
    return np.asarray(Image.fromarray(picture).resize((width, height), how))


def _floats(picture: np.ndarray) -> np.ndarray:
    return np.divide(picture, 255, dtype=np.float32)


def _bilinear(picture: np.ndarray, size: int) -> np.ndarray:
    """As torchvision resizes floats. OpenCV is the faster, but does not antialias when it shrinks."""
    if max(picture.shape[:2]) <= size:
        return cv2.resize(picture, (size, size), interpolation=cv2.INTER_LINEAR)
    planes = (Image.fromarray(plane).resize((size, size), Image.Resampling.BILINEAR) for plane in cv2.split(picture))
    return cv2.merge([np.asarray(plane) for plane in planes])


def at_size(picture: np.ndarray, size: int, protocol: str, for_network: bool) -> np.ndarray:
    if protocol == MINDEYE:
        return _bilinear(_bilinear(_floats(picture), MINDEYE_FIRST_SIZE), size)
    how = Image.Resampling.BILINEAR if for_network else Image.Resampling.BICUBIC
    return _floats(resized_bytes(picture, size, size, how))


class Compared:
    """What PixCorr and SSIM need of one picture. A seen picture's share is then worked out only once."""

    def __init__(self, picture: np.ndarray, protocol: str) -> None:
        colours = at_size(picture, PIXEL_SIZE, protocol, for_network=False)
        # Brain-Diffuser's scikit-image took each column of a grey picture for a channel.
        self._across = protocol != BRAIN_DIFFUSER
        self._centred = colours.ravel() - np.float32(np.mean(cv2.mean(colours)[:3]))
        self._length = cv2.norm(self._centred)
        grey = cv2.transform(colours, GREY)
        level = np.float32(cv2.mean(grey)[0])
        self._grey = grey - level  # float32 keeps more of a variance near zero
        self._local = self._smoothed(self._grey)
        self._mean = self._local + level
        self._power = self._mean**2 + C1 / 2
        self._variance = self._smoothed(self._grey**2) - self._local**2 + C2 / 2

    def _smoothed(self, plane: np.ndarray) -> np.ndarray:
        smooth = cv2.sepFilter2D(plane, -1, WINDOW if self._across else np.ones(1), WINDOW)
        return smooth[REACH:-REACH, slice(REACH, -REACH) if self._across else slice(None)]

    def pixcorr(self, other: "Compared") -> float:
        if min(self._length, other._length) < BLANK * np.sqrt(self._centred.size):
            return 0.0
        # OpenCV sums in float64, which half a million terms need.
        apart = cv2.norm(self._centred, other._centred, cv2.NORM_L2SQR)
        return (self._length**2 + other._length**2 - apart) / (2 * self._length * other._length)

    def ssim(self, other: "Compared") -> float:
        covariance = self._smoothed(self._grey * other._grey) - self._local * other._local
        above = (self._mean * other._mean + C1 / 2) * (covariance + C2 / 2)
        return 4 * cv2.mean(above / ((self._power + other._power) * (self._variance + other._variance)))[0]
