"""Saliency detectors. Each takes RGB bytes and gives a float32 map in 0..1."""

from collections.abc import Callable

import numpy as np

FLAT = 1e-6


def _opencv(detector: str, picture: np.ndarray) -> np.ndarray:
    import cv2

    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    if grey.min() == grey.max():  # nothing stands out; the spectral detector would amplify rounding noise
        return np.zeros(grey.shape, np.float32)
    return getattr(cv2.saliency, detector).create().computeSaliency(grey)[1]


def _to_unit_peak(saliency: np.ndarray) -> np.ndarray:
    return saliency / saliency.max() if saliency.max() > FLAT else np.zeros_like(saliency)


def fine_grained(picture: np.ndarray) -> np.ndarray:
    return _to_unit_peak(_opencv("StaticSaliencyFineGrained", picture))


def spectral_residual(picture: np.ndarray) -> np.ndarray:
    saliency = _opencv("StaticSaliencySpectralResidual", picture)
    return _to_unit_peak(saliency - saliency.min())


BACKENDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "fine-grained": fine_grained,
    "spectral-residual": spectral_residual,
}
