"""How well each voxel follows the pictures. Weighting by it keeps the many that do not from drowning the rest."""

import numpy as np

from stages.reconstruct.ridge import SKETCH, Regression, Targets

FLOOR = 0.01  # so that responses with no signal at all can still be fitted, and score chance


def reliability(responses: np.ndarray, pictures: np.ndarray, latents: Targets) -> np.ndarray:
    """The correlation of each feature with its prediction from the latents of held-out training pictures."""
    features, spread = latents.summary()[2], responses.std(0)
    scored = (responses - responses.mean(0)) / np.where(spread > 0, spread, 1)
    encoding, sketch = Regression(features, pictures, features.std(0)), Targets(scored).summary()[2]
    solver, found = encoding.solver(encoding.best_alpha(sketch, sketch)[0]), []
    for start in range(0, scored.shape[1], SKETCH):
        actual = scored[:, start : start + SKETCH]
        predicted = solver.held_out(actual)
        lengths = np.linalg.norm(predicted, axis=0) * np.linalg.norm(actual, axis=0)
        found.append((predicted * actual).sum(0) / np.maximum(lengths, 1e-12))
    return np.concatenate(found).clip(FLOOR, 1).astype(np.float32)
