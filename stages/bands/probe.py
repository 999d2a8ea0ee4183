"""How well one band alone identifies held-out training pictures."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stages.features.artifact import PictureRows
from stages.model.bands import passband
from stages.model.codes import Coder, PictureCoder
from stages.model.components import ComponentCoder
from stages.model.pixels import PixelCoder
from stages.model.ranks import Ranks
from stages.model.ridge import Ridge
from stages.train.data import TrainingData, code_pictures


def probe_targets(coder: Coder, pictures: PictureRows, rows: np.ndarray) -> Tensor:
    """Regional features, or for a pixel model, which has none cached, the mean colours of an 8 x 8 grid."""
    if isinstance(coder, PictureCoder):
        # The coder's `look` alone, with its scaling folded into the axes, is much faster than all its codes.
        axes = coder.look_axes / coder.spread[:, None]
        looks = (torch.from_numpy(block)[:, : coder.shape.views].float().mean(1) for block in pictures.blocks(rows))
        return torch.cat([(look - coder.mean) @ axes for look in looks])
    return (
        code_pictures(coder if isinstance(coder, ComponentCoder) else PixelCoder(8), pictures, rows)
        .base.float()
        .mean(1)
    )


def information(
    taps: Tensor, data: TrainingData, targets: Tensor, blocks: Sequence[np.ndarray | None]
) -> dict[str, float]:
    """`blocks` has those of each gallery."""
    signals = data.signals @ passband(taps)
    signals /= signals[data.fitted].std().clamp(min=1e-30)
    ridge = Ridge(signals[data.fitted], targets[data.pictures[data.fitted]])
    ranks = [
        part
        for trials, own in zip(data.galleries, blocks, strict=True)
        for part in Ranks.of(
            ridge.scores(signals[trials], targets[data.pictures[trials]]).numpy(), blocks=own
        ).by_size()
    ]
    return {
        "information": float(np.concatenate([gallery.two_way() for gallery in ranks]).mean()),
        "information_top1": float(np.concatenate([gallery.top(1) for gallery in ranks]).mean()),
    }
