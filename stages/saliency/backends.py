"""Saliency detectors. Each takes RGB bytes and gives a float32 map in 0..1."""

from collections.abc import Callable

import numpy as np

from stages.weights.published import Published, sha256_of_file

FLAT = 1e-6

# The authors publish u2net.pth on Google Drive only. This mirror's file has the same SHA-256.
U2NET = Published(
    "U2Net",
    "saliency --backend u2net",
    "Carve/u2net-universal",
    "10305d785481cf4b2eee1d447c39cd6e5f43d74b",
    "full_weights.pth",
    "10025a17f49cd3208afc342b589890e402ee63123d6f2d289a4a0903695cce58",
    sha256_of_file,
    "u2net.pth from https://github.com/xuebinqin/U-2-Net",
)


def _on_grey(detect: Callable[[np.ndarray], np.ndarray], picture: np.ndarray) -> np.ndarray:
    import cv2

    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    if grey.min() == grey.max():  # nothing stands out; the spectral detector would amplify rounding noise
        return np.zeros(grey.shape, np.float32)
    return detect(grey)


def _to_unit_peak(saliency: np.ndarray) -> np.ndarray:
    return saliency / saliency.max() if saliency.max() > FLAT else np.zeros_like(saliency)


def min_max_scaled(saliency: np.ndarray) -> np.ndarray:
    return _to_unit_peak(saliency - saliency.min())


def fine_grained(picture: np.ndarray) -> np.ndarray:
    from stages.saliency.fine_grained import centre_surround

    return _to_unit_peak(_on_grey(centre_surround, picture))


def spectral_residual(picture: np.ndarray) -> np.ndarray:
    import cv2

    detector = cv2.saliency.StaticSaliencySpectralResidual.create()
    return min_max_scaled(_on_grey(lambda grey: detector.computeSaliency(grey)[1], picture))


WITHOUT_WEIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "fine-grained": fine_grained,
    "spectral-residual": spectral_residual,
}
BACKENDS = (*WITHOUT_WEIGHTS, "u2net")
