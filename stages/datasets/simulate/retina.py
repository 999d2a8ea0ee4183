"""What early vision takes from a picture: brightness, contrast, orientation and colour at each place."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from stages.datasets.pictures import load_picture
from stages.parallel import threaded, tracked

SIZE = 64
PROPERTIES = ("brightness", "contrast", "0 deg", "45 deg", "90 deg", "135 deg", "red-green", "blue-yellow")

# Three rings of six receptive fields, as (right, up) in half picture widths. Fields grow outwards.
_ECCENTRICITY = np.repeat([0.15, 0.42, 0.8], 6)
_ANGLE = np.tile(np.arange(6) * np.pi / 3, 3) + np.repeat([0, np.pi / 6, 0], 6)
PLACES = _ECCENTRICITY[:, None] * np.c_[np.cos(_ANGLE), np.sin(_ANGLE)]


def _fields() -> np.ndarray:
    right, up = np.meshgrid(np.linspace(-1, 1, SIZE), np.linspace(1, -1, SIZE))
    distance = np.hypot(right.ravel() - PLACES[:, :1], up.ravel() - PLACES[:, 1:])
    fields = np.exp(-0.5 * (distance / (0.08 + 0.3 * _ECCENTRICITY[:, None])) ** 2)
    return fields / fields.sum(1, keepdims=True)


def _property_maps(picture: np.ndarray) -> np.ndarray:
    light, red_green, blue_yellow = cv2.split(cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
    detail = light - cv2.GaussianBlur(light, (0, 0), 2)
    energies = np.array([
        np.hypot(*(
            cv2.filter2D(detail, -1, cv2.getGaborKernel((9, 9), 1.8, angle, 4, 1, phase)) for phase in (0, np.pi / 2)
        ))
        for angle in np.arange(4) * np.pi / 4
    ])  # fmt: skip
    tuned = energies / (energies.mean(0) + 10)  # divisive normalisation
    return np.array([light, np.sqrt(np.abs(detail)), *(tuned - tuned.mean(0)), red_green, blue_yellow])


def drives(paths: Sequence[Path]) -> np.ndarray:
    """(pictures, properties, places), each standardised over the pictures."""
    fields = _fields()
    maps = threaded(lambda path: _property_maps(load_picture(path, SIZE)).reshape(len(PROPERTIES), -1), paths)
    values = np.array([picture @ fields.T for picture in tracked("viewing", maps, len(paths), "picture")])
    return (values - values.mean(0)) / (values.std(0) + 1e-9)
