"""Fits the closed form to a model's training trials, and hands the network what it found."""

import copy
import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stages.features.artifact import PictureRows
from stages.model.architecture import LINEAR, Architecture
from stages.model.closed_form import ClosedForm, LinearDecoder, Pairs, Readout
from stages.model.components import FeatureAxes, PictureKernel
from stages.model.spatiotemporal import Separable
from stages.parallel import progress
from stages.train.data import TrainingData, code_pictures

log = logging.getLogger("caia")

# The kernel is exact for this many pictures. Others are projected on their span, so that cost grows linearly.
LANDMARKS = 2048
PICTURES_FOR_AXES, PICTURES_FOR_SCALE = 384, 512
FOLDS = 5
CONVINCING = 2, 5  # standard errors of the best held-out correlation: from none to full trust
KERNEL_FOCUS = "diagonal"  # the full one fits enough noise to hide which layer is best
# Cross-validation stops once it has held out this many trials: before the kernel is learned, and after.
ENOUGH_AT_FIRST, ENOUGH = 600, 2000


@dataclass(frozen=True)
class Solved:
    held_out: LinearDecoder  # fitted without the validation concepts
    final: LinearDecoder
    directions: Tensor  # from reduced features to the kernel's components, strongest first
    focus: Separable  # whitens a signal, and stresses what pictures drive
    time_covariances: tuple[Tensor, Tensor]  # of what pictures drive, and of everything
    strength: float  # from 0 to 1: how far those two rest on a response that was really found
    summary: dict[str, Any]


def _folds(concepts: Tensor, trials: Tensor, count: int, enough: int) -> list[Tensor]:
    """Deal the concepts of these trials into `count` folds, and return those that it takes to hold `enough` trials."""
    names, concept_of = concepts[trials].unique(return_inverse=True)
    fold_of = torch.from_numpy(np.random.default_rng(0).permutation(len(names)) % count)[concept_of]
    folds = [trials[fold_of == fold] for fold in range(min(count, len(names)))]
    return [fold for number, fold in enumerate(folds) if sum(map(len, folds[:number])) < enough]


def _learn_kernel(kernel: PictureKernel, reduced: Tensor, data: TrainingData) -> None:
    """Learn from the fitted trials of the pictures in `reduced`, which are the first of `data`."""
    trials = data.fitted[data.pictures[data.fitted] < len(reduced)]
    shown, picture_of = data.pictures[trials].unique(return_inverse=True)
    centred = reduced[shown] - reduced[shown].mean(0)
    pairs = Pairs(data.signals[trials], picture_of, kernel.components(centred)[0])
    every = torch.arange(len(trials))
    first = ClosedForm(pairs, every, _folds(data.concepts[trials], every, FOLDS, ENOUGH_AT_FIRST), [KERNEL_FOCUS])
    _, best = first.candidates[0]
    found = first.on_all_trials().responses(pairs, best.family)[:, : len(best.signal_factors)]
    responses = torch.zeros(len(shown), found.shape[1]).index_add_(0, picture_of, found - found.mean(0))
    kernel.learn(centred, responses / picture_of.bincount()[:, None], best.correlations / best.correlations[0])


def _decoder(shape: Architecture, axes: FeatureAxes, readout: Readout) -> LinearDecoder:
    """`readout` reads reduced features, not components."""
    decoder = LinearDecoder(replace(shape, components=len(readout.signal_centre))).eval()
    decoder.coder.reduced = copy.deepcopy(axes)
    stored = decoder.filters, decoder.centre, decoder.coder.directions, decoder.coder.centre
    for buffer, values in zip(stored, readout, strict=True):
        buffer.copy_(values)
    return decoder


def blended(
    first: LinearDecoder, second: LinearDecoder, weight: float, data: TrainingData, pictures: PictureRows
) -> LinearDecoder:
    """Return the weighted mean of two closed forms that reduce features alike. `weight` is the second's."""
    readouts = [
        Readout(*(part * share**0.5 for part in (each.filters, each.centre, each.coder.directions, each.coder.centre)))
        for each, share in ((first, 1 - weight), (second, weight))
        if share
    ]
    decoder = _decoder(first.shape, first.coder.reduced, Readout.joined(readouts))
    decoder.fit_scale(code_pictures(decoder.coder, pictures, data.feature_rows[:PICTURES_FOR_SCALE]).base[:, 0])
    return decoder


@torch.no_grad()
def solve(data: TrainingData, pictures: PictureRows, refit: bool, axes: FeatureAxes | None = None) -> Solved:
    """Fit the closed form. The validation concepts only weigh its candidates, until the final fit takes them in."""
    (_, channels, samples), (views, regions, width), rows = data.signals.shape, pictures.shape, data.feature_rows
    shape = Architecture(channels, samples, data.rate, width, regions, views, bands=False, encoder=LINEAR)
    shape = replace(shape, fusion="original", layer_widths=pictures.layer_widths, sharp=pictures.has_sharp)
    log.info("solving the closed form: %d trials, %d concepts held out", len(data.fitted), len(data.held_out))
    if axes is None:
        axes = FeatureAxes(shape)
        # Rows are sorted by content hash, so the first ones are a random sample.
        axes.fit(torch.from_numpy(pictures.read(rows[data.pictures[data.fitted].unique()[:PICTURES_FOR_AXES]])))
    reduced = torch.cat([axes(torch.from_numpy(block)) for block in pictures.blocks(rows[:LANDMARKS])])
    kernel = PictureKernel(axes, regions)
    _learn_kernel(kernel, reduced, data)

    mean = reduced.mean(0)
    shares = kernel.shares(reduced.sub_(mean))
    landmarks, directions = kernel.components(reduced)
    del reduced
    components, start = torch.empty(len(rows), landmarks.shape[1], dtype=torch.float16), len(landmarks)
    components[:start] = landmarks
    if start < len(rows):
        with progress("projecting", len(rows), "picture", start) as bar:
            for block in pictures.blocks(rows[start:]):
                components[start : start + len(block)] = (axes(torch.from_numpy(block)) - mean).flatten(1) @ directions
                start += len(block)
                bar.update(len(block))

    every = torch.arange(len(data.signals))
    validation = every[~torch.isin(every, data.fitted)]
    folds = [validation, *_folds(data.concepts, data.fitted, FOLDS - 1, ENOUGH - len(validation))]
    closed_form = ClosedForm(Pairs(data.signals, data.pictures, components), every, folds)

    def finished(readout: Readout) -> LinearDecoder:
        of_features = directions @ readout.coefficients
        centre = readout.picture_centre + mean.flatten() @ of_features
        decoder = _decoder(shape, axes, readout._replace(coefficients=of_features, picture_centre=centre))
        decoder.fit_scale(landmarks @ readout.coefficients - readout.picture_centre)
        return decoder

    solution = closed_form.without_first_fold
    held_out = finished(closed_form.readout(solution))
    _, best = closed_form.candidates[0]
    focus = solution.whitener.then(solution.focus(best.family))
    standard_errors = best.correlations[0].item() * sum(map(len, folds)) ** 0.5
    strength = float(np.interp(standard_errors, CONVINCING, (0, 1)))
    summary = {
        "candidates": [
            {"focus": each.family, "penalty": each.penalty, "components": len(each.signal_factors), "weight": weight}
            for weight, each in closed_form.candidates
        ],
        "layer_shares": shares.sum(2).tolist(),
        "region_shares": shares.sum((0, 1)).tolist(),
    }
    final = finished(closed_form.readout(closed_form.on_all_trials())) if refit else held_out
    return Solved(held_out, final, directions, focus, solution.time_covariances(focus.channels), strength, summary)
