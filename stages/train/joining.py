"""Joins the networks and the closed form by their scores on the validation concepts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from stages.features.artifact import PictureRows
from stages.model.mixture import Member, Mixture, choose_weight
from stages.model.ranks import Ranks
from stages.train.data import TrainingData, code_pictures


@torch.no_grad()
def validation_scores(member: Member, data: TrainingData, pictures: PictureRows) -> list[Tensor]:
    """Return a matrix for each validation gallery, with the right answers on its diagonal."""
    shown, place = data.pictures[torch.cat(data.galleries)].unique(return_inverse=True)
    codes = code_pictures(member.coder, pictures, data.feature_rows[shown.numpy()])
    return [
        member.compare(member.align(data.signals[trials], data.people[trials]), member.gallery(codes.take(rows)))[0]
        for trials, rows in zip(data.galleries, place.split(list(map(len, data.galleries))), strict=True)
    ]


def validation_figures(galleries: Sequence[Tensor]) -> dict[str, float]:
    ranks = [Ranks.of(scores.float().cpu().numpy()) for scores in galleries]
    return {
        "validation_top1": float(np.concatenate([gallery.top(1) for gallery in ranks]).mean()),
        "validation_mrr": float(np.concatenate([gallery.reciprocal() for gallery in ranks]).mean()),
    }


def joined(held_out: Mixture, data: TrainingData, pictures: PictureRows) -> tuple[Mixture, dict[str, dict[str, float]]]:
    """Choose the network's weight. Also return the validation figures of each part and of the whole.

    The closed form's scores are brought to the size of the network's first, so that the weight means what it says.
    """
    assert held_out.linear
    scores = zip(*(validation_scores(member, data, pictures) for member in held_out.members), strict=True)
    galleries = [held_out.parts(each) for each in scores]
    parts = {name: [gallery[name] for gallery in galleries] for name in galleries[0]}
    weight, whole = 0.0, parts["linear"]
    if held_out.networks:
        linear, network = (torch.cat([each.std(1) for each in part]).mean().clamp(min=1e-6) for part in parts.values())
        held_out.linear.score_scale.mul_(network / linear)
        scaled = [each * (network / linear) for each in parts["linear"]]
        weight = choose_weight(scaled, parts["network"])
        whole = [torch.lerp(*pair, weight) for pair in zip(scaled, parts["network"], strict=True)]
    figures = {name: validation_figures(part) for name, part in (parts | {"whole": whole}).items()}
    return replace(held_out, network_weight=weight), figures
