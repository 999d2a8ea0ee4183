"""Generated pictures: a textured object on a plain ground. One concept's exemplars look related."""

import cv2
import numpy as np

SIZE = 224


def _stripes(angle: float, period: float) -> np.ndarray:
    down, across = np.indices((SIZE, SIZE), np.float32)
    return np.sin((across * np.cos(angle) + down * np.sin(angle)) * (2 * np.pi / period), dtype=np.float32)[..., None]


def draw_scene(concept: np.random.Generator, exemplar: np.random.Generator) -> np.ndarray:
    """RGB bytes. `concept` decides shape, colour and texture; `exemplar` the place, size and surroundings."""
    patches = exemplar.uniform(40, 215, 3) + exemplar.normal(0, 25, (4, 4, 3)) + exemplar.normal(0, 30, (4, 4, 1))
    scene = cv2.resize(patches.astype(np.float32), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    scene += exemplar.uniform(0, 20) * _stripes(exemplar.uniform(0, np.pi), exemplar.uniform(6, 40))
    centre, reach = SIZE * exemplar.uniform(0.35, 0.65, 2), SIZE * exemplar.uniform(0.2, 0.4)
    turn = exemplar.normal(0, 0.3)
    for part in range(concept.integers(1, 5)):
        corners = int(concept.choice([3, 4, 5, 8, 24]))
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + concept.uniform(0, 2 * np.pi) + turn
        radii = reach * concept.uniform(0.75, 1.25, corners) / (1 + part / 2)
        middle = centre + reach * concept.normal(0, 0.5 if part else 0, 2)
        outline = middle + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        mask = cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [outline.astype(np.int32)], (255,), cv2.LINE_AA)
        colour = (concept.uniform(0, 255, 3) + exemplar.normal(0, 20, 3)).astype(np.float32)
        texture = concept.uniform(0, 70) * _stripes(concept.uniform(0, np.pi) + turn, concept.uniform(6, 30))
        scene += (colour + texture - scene) * (mask[..., None] / np.float32(255))
    return scene.clip(0, 255).astype(np.uint8)
