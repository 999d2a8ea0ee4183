"""Any backbone but RN50, run by the library that it comes from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stages.errors import CaiaError, exhausted_memory
from stages.features.backbones import TIMM, Backbone
from stages.features.clip_models import ClipModel
from stages.features.layers import FINAL
from stages.features.regions import Network, extract
from stages.features.timm_models import TimmModel
from stages.weights.loading import load_with

# A fifth of the drift that 0.999 allows, because a whole set has worse pictures than a sample.
LOWEST_SAMPLE_COSINE = 0.9998


def _model(name: str) -> ClipModel | TimmModel:
    return TimmModel(name) if name.startswith(TIMM) else ClipModel(name)


@torch.inference_mode()
def describe(name: str) -> dict[str, Any]:
    """The facts for `Backbone.described`, found by passing a blank picture through the untrained network."""
    model = _model(name)
    try:
        tower, blank = model.build(None).eval(), torch.zeros(1, 3, model.size, model.size)
        maps, embedding = model.maps(tower, blank, None), model.embedding(tower, blank)
    except Exception as error:  # each family of models fails in its own way
        if exhausted_memory(error):
            raise
        raise CaiaError(f"{name} does not run on plain square pictures ({error!r}). Use another --backbone.") from None
    kind = "block" if len({layer.shape[2:] for layer in maps}) == 1 else "stage"
    first = 0 if kind == "stage" and len(maps) == 5 else 1  # four stages follow a stem
    widths = [(f"{kind}{number}", layer.shape[1]) for number, layer in enumerate(maps, first)]
    facts = {fact: getattr(model, fact) for fact in ("name", "size", "library", "repository", "files", "variants")}
    return facts | {"widths": [*widths, (FINAL, embedding.shape[1])]}


class LibraryNetwork(Network):
    def __init__(self, backbone: Backbone, weights: Path, layers: Sequence[str]) -> None:
        model = _model(backbone.name)
        super().__init__(model.size, model.mean, model.spread)
        self.model, self.tower = model, load_with(weights, backbone.published, model.build, model.prefix)
        self.indices = [list(backbone.widths).index(layer) for layer in layers if layer != FINAL]
        self.with_final = FINAL in layers

    def forward(self, pixels: Tensor) -> list[Tensor]:
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            maps = self.model.maps(self.tower, pixels, self.indices) if self.indices else []
            return [*maps, self.model.embedding(self.tower, pixels)] if self.with_final else maps

    def round_if_accurate(self, sample: np.ndarray, grid: int) -> None:
        """Change to bfloat16 if that leaves the sample's features as they are. It depends on network and layer."""

        def features() -> Tensor:
            return torch.from_numpy(extract(self, sample, grid)).double().flatten(2)

        # A blurred picture's faint detail is lost if the first convolution rounds.
        for first in [part for part in self.tower.modules() if isinstance(part, nn.Conv2d)][:1]:
            unrounded = torch.autocast(self.scaling.device.type, enabled=False)
            first.forward = unrounded(first.forward)  # type: ignore[method-assign]
        exact, self.precision = features(), "bfloat16"
        if not torch.cosine_similarity(exact, features(), -1).min() >= LOWEST_SAMPLE_COSINE:
            self.precision = "float32"
