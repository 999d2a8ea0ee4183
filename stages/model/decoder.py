"""The decoder on cached features: signals and picture codes in, a score for each pair out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from stages.model.architecture import BLENDS, Architecture
from stages.model.brain import BrainDecoder
from stages.model.codes import Codes, PictureCoder
from stages.model.components import ComponentCoder
from stages.model.dropout import Dropout
from stages.model.fusion import KEY_WIDTH, BlurBank, FixedShare, Fusible, Gate


class Gallery(NamedTuple):
    even: Tensor  # (candidates, width): mapped; for a blend the even mix of the copies, and else of unit length
    blend: Fusible | None = None
    keys: Tensor | None = None


def _picture_map(kind: str, inputs: int, width: int) -> nn.Module:
    if kind == "adapter":
        return nn.Sequential(nn.Linear(inputs, 768), nn.ELU(), Dropout(0.85), nn.Linear(768, width))
    return nn.Linear(inputs, width) if kind == "linear" else nn.Identity()


class Decoder(BrainDecoder):
    coder: PictureCoder | ComponentCoder

    def __init__(self, shape: Architecture) -> None:
        sizes = {"mean": shape.feature_width, "each": shape.feature_width * shape.feature_regions}
        inputs = sizes.get(shape.regions, shape.components)
        super().__init__(shape, inputs)
        self.coder = PictureCoder(shape) if shape.regions in sizes else ComponentCoder(shape)
        self.bank = BlurBank(shape.views, inputs) if shape.fusion == "bank" else None
        self.picture_map = _picture_map(shape.picture_map, inputs, shape.width)
        self.share = FixedShare(shape.fusion, (shape.feature_regions, 1)) if shape.fusion in BLENDS[1:] else None
        self.gate = None
        if shape.fusion == "attention":
            to_key = nn.Linear(self.coder.look_axes.shape[1] + self.coder.change_axes.shape[1], KEY_WIDTH, bias=False)
            key = nn.Sequential(to_key, nn.LayerNorm(KEY_WIDTH, elementwise_affine=False), nn.GELU())
            self.gate = Gate(self.embedding_width, key)

    def gallery(self, codes: Codes) -> Gallery:
        even = self.picture_map(self.bank(codes.base) if self.bank else codes.base[:, 0].float())
        if not isinstance(self.picture_map, nn.Linear) or self.shape.fusion not in BLENDS:
            return Gallery(nn.functional.normalize(even))
        keys = self.gate.keys(torch.cat([codes.look, codes.change], dim=2)) if self.gate else None
        regions, weights = self.shape.feature_regions, self.picture_map.weight
        if isinstance(self.coder, ComponentCoder):
            axes = (self.coder.region_axes @ weights.T).mT
        elif self.shape.regions == "mean":
            axes = weights @ self.coder.change_axes / regions
        else:
            axes = (weights.unflatten(1, (regions, -1)) @ self.coder.change_axes / regions**0.5).transpose(0, 1)
        return Gallery(even, Fusible.of(even, codes.change, axes), keys)

    def _cosines(self, brain: Tensor, embeddings: Tensor, gallery: Gallery, paired: bool, _: Tensor | None) -> Tensor:
        even, blend, keys = gallery
        if blend is None:
            return brain @ even.T
        if self.gate and keys is not None:
            queries = self.gate.queries(embeddings)
            gates = (keys @ (queries[:, :, None] if paired else queries.T)).sigmoid()
        else:
            assert self.share
            gates = self.share().expand(*blend.change.shape[:2], 1)
        return blend.scores(brain, even, gates)
