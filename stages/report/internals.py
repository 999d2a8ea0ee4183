"""Writes an internals artifact: what one decoder makes of the test signals and pictures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import signal
from torch import Tensor, nn

from stages.features.artifact import PictureRows, picture_rows
from stages.model.brain import BrainDecoder
from stages.model.closed_form import LinearDecoder
from stages.model.codes import Codes
from stages.model.decoder import Decoder
from stages.model.pixels import PixelDecoder
from stages.preprocess.artifact import Epochs, read_epochs
from stages.train.artifact import load_model
from stages.train.data import code_pictures
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job

EXAMPLES = 4
PICTURES_AT_ONCE = 16


def _picture_vectors(decoder: BrainDecoder, codes: Codes) -> Tensor:
    """Where the signal would blend the two copies, they are mixed evenly, so that no signal shapes a vector."""
    if not isinstance(decoder, PixelDecoder):
        return decoder.gallery(codes).even
    if not decoder.gate and (vectors := decoder.gallery(codes).vectors) is not None:
        return vectors
    return torch.cat([decoder.network((pairs / 255).mean(1)) for pairs in codes.base.split(PICTURES_AT_ONCE)])


def _shares(decoder: BrainDecoder, codes: Codes, embeddings: Tensor) -> Tensor | None:
    """(pictures, side, side): the saliency copy's share at each place, under each picture's own signal."""
    assert isinstance(decoder, Decoder | PixelDecoder)
    side = codes.base.shape[-1] if isinstance(decoder, PixelDecoder) else round(decoder.shape.feature_regions**0.5)
    if decoder.share:
        return decoder.share().flatten().expand(len(embeddings), side * side).reshape(-1, side, side)
    if not decoder.gate:
        return None
    keys, queries = decoder.gallery(codes).keys, decoder.gate.queries(embeddings)
    assert keys is not None
    if isinstance(decoder, PixelDecoder):
        return decoder.attention_maps(keys, queries)[:, 0]
    return (keys @ queries[:, :, None]).sigmoid().reshape(-1, side, side)


def _plane(brain: Tensor, pictures: Tensor) -> tuple[np.ndarray, float]:
    """(2, pictures, 2) on the two main axes, and their share of the variance. Which rows match plays no part."""
    sides = [nn.functional.normalize(vectors.double()) for vectors in (brain, pictures)]
    sides = [side - side.mean(0) for side in sides]
    sides = [nn.functional.pad(side, (0, max(0, 2 - side.shape[1]))) for side in sides]
    points = torch.cat([side / side.square().sum(1).mean().sqrt().clamp(min=1e-12) for side in sides])
    left, sizes, _ = torch.linalg.svd(points, full_matrices=False)
    kept = sizes[:2].square().sum() / sizes.square().sum().clamp(min=1e-12)
    plane = (left[:, :2] * sizes[:2]).reshape(2, -1, 2)
    # One side's vectors may spread over far more axes, and would shrink to a dot.
    return (plane / plane.std(1, keepdim=True).clamp(min=1e-12)).numpy(), kept.item()


def _of_closed_form(job: Job, decoder: LinearDecoder, test: Epochs, stored: PictureRows) -> dict[str, Any]:
    predicted = code_pictures(decoder.coder, stored, stored.rows_of(test.images)).base[:, 0]
    plane, kept = _plane(decoder.align(torch.from_numpy(test.signals)), predicted)
    write_arrays(job.out, image=test.images, brain=plane[0], picture=plane[1])
    return {"examples": _examples(len(predicted)).tolist(), "blends": False, "plane_variance": kept}


def _examples(count: int) -> Tensor:
    return torch.linspace(0, count - 1, min(EXAMPLES, count)).round().long()


@torch.no_grad()
def build_internals(job: Job, model_inputs: Mapping[str, Artifact]) -> dict[str, Any]:
    model, stored = job.inputs["model"], picture_rows(model_inputs)
    whole, test = load_model(model), read_epochs(model_inputs["test"], "test", model.info["channels"])
    if whole.linear and not whole.networks:
        return _of_closed_form(job, whole.linear, test, stored)
    decoder = whole.networks[0]
    aligned = decoder.align(torch.from_numpy(test.signals))
    embeddings, codes = decoder.embed(aligned), code_pictures(decoder.coder, stored, stored.rows_of(test.images))
    plane, kept = _plane(decoder.brain_map(embeddings), _picture_vectors(decoder, codes))
    write_arrays(job.out, image=test.images, brain=plane[0], picture=plane[1])

    examples = _examples(len(aligned))
    if (shares := _shares(decoder, codes.take(examples), embeddings[examples])) is not None:
        write_arrays(job.out, share=shares.numpy())
    if screen := decoder.bands or decoder.static:
        both = torch.stack([aligned, screen(aligned)]).numpy()
        frequencies, power = signal.periodogram(both, decoder.shape.rate, "hann", detrend=False)
        size = np.sqrt(np.square(both).mean((1, 3)))
        write_arrays(job.out, response=both.mean(1), frequency=frequencies, power=power.mean(1), rms=size)
    return {"examples": examples.tolist(), "blends": shares is not None, "plane_variance": kept}
