"""The features that steer diffusion: those of the training pictures and captions, and their prediction."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.reconstruct.prepare.artifact import open_pictures, read_captions, read_digests, read_responses
from stages.reconstruct.refine.sources import Parts
from stages.reconstruct.ridge import Regression, Targets
from stages.workspace.arrays import Layout, create_array, open_array, row_numbers
from stages.workspace.artifact import Artifact, Job
from stages.workspace.checksums import digest_of_value
from stages.workspace.rows import fill_rows

PREDICTED_AT_ONCE = 1024  # 0.8 GB of Versatile Diffusion's image tokens


def _ids(prepared: Artifact, kind: str) -> list[str]:
    """What each training row's features depend on: its picture, or its captions."""
    if kind == "image":
        return read_digests(prepared, "train").tolist()
    return [digest_of_value(texts) for texts in np.asarray(read_captions(prepared, "train")).tolist()]


def build_guides(
    job: Job, kind: str, generator: str, locate: Callable[[], Parts], digest: str, device: str
) -> dict[str, Any]:
    """`features`: (distinct pictures or sets of captions, tokens, width), float16."""
    from stages.reconstruct.refine.extractors import ImageExtractor, TextExtractor
    from stages.reconstruct.refine.loading import Loader

    prepared = job.inputs["prepared"]
    row_of = {name: row for row, name in enumerate(_ids(prepared, kind))}
    extract: Any = (ImageExtractor if kind == "image" else TextExtractor)(generator, Loader(locate(), device))
    items = (
        open_pictures(prepared, "train", "large") if kind == "image" else np.asarray(read_captions(prepared, "train"))
    )

    def compute(ids: Sequence[str]) -> dict[str, np.ndarray]:
        features = extract(items[np.array([row_of[name] for name in ids])]).half()
        if not features.isfinite().all():
            raise CaiaError(f"The {kind} encoder of {generator} gave NaN or infinite features. Fetch it again.")
        return {"features": features.cpu().numpy()}

    ids = sorted(row_of, key=row_of.__getitem__)
    layout = Layout(compute(ids[:1])["features"].shape[1:], np.float16)
    recipe = {"kind": kind, "generator": generator, "weights": digest}
    return fill_rows(job, ids, {"features": layout}, compute, recipe, threads=1) | {"shape": layout.shape}


def build_predicted(job: Job, alphas: dict[str, float | None]) -> dict[str, Any]:
    """`image_features`, and `text_features` if there are captions: (test rows, tokens, width), float32."""
    prepared, info = job.inputs["prepared"], {}
    regression = Regression(read_responses(prepared, "train"), read_digests(prepared, "train"))
    responses = read_responses(prepared, "test")
    for kind, alpha in alphas.items():
        features, row_of = open_array(job.inputs[kind].path, "features"), row_numbers(job.inputs[kind].path, "picture")
        targets = Targets(features, np.array([row_of[name] for name in _ids(prepared, kind)]))
        fitted = regression.fit(targets, alpha, rescale=True)
        stored = create_array(job.out, f"{kind}_features", len(responses), Layout(features.shape[1:], np.float32), 1)
        for start in range(0, len(responses), PREDICTED_AT_ONCE):
            rows = slice(start, start + PREDICTED_AT_ONCE)
            stored[rows] = regression.predict(responses[rows], targets, fitted)
        info[kind] = {"alpha": fitted.alpha, "explained": fitted.explained}
    return {"regressors": info}
