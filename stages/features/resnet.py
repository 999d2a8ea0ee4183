"""CLIP RN50, cut after the last layer that is wanted and tuned for inference."""

from collections.abc import Sequence

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from stages.convolution import Convolution
from stages.features.backbones import RN50
from stages.features.folded import Block, Embedding
from stages.features.layers import FINAL
from stages.features.regions import Network


def _safe_to_round(layers: Sequence[str]) -> tuple[str, ...]:
    """The stages that keep a cosine of 0.999 on photographs in bfloat16. Late layers magnify early rounding."""
    if "stage4" in layers:
        return ()
    return ("stage3", "stage4") if FINAL in layers else ("stage1", "stage2", "stage3")


def _part(tower: ModifiedResNet, layer: str) -> nn.Module:
    if layer == FINAL:
        return Embedding(tower.attnpool)
    rest_of_stem = [Convolution(tower.conv3, tower.bn3), tower.avgpool] if layer == "stage1" else []
    return nn.Sequential(*rest_of_stem, *map(Block, getattr(tower, layer.replace("stage", "layer"))))


class TunedResNet(Network):
    def __init__(self, tower: ModifiedResNet, layers: Sequence[str], may_round: bool) -> None:
        super().__init__(RN50.size, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        rounded = _safe_to_round(layers) if may_round else ()
        self.wanted, self.precision = layers, "bfloat16" if rounded else "float32"
        # A blurred picture's faint detail is lost if the first two convolutions round to bfloat16.
        self.first = nn.Sequential(Convolution(tower.conv1, tower.bn1), Convolution(tower.conv2, tower.bn2))
        self.rest = nn.ModuleDict()
        for name in RN50.widths:
            self.rest[name] = _part(tower, name).to(torch.bfloat16 if name in rounded else torch.float32)
            if name == layers[-1]:
                break
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps, kept = self.first(pixels), []
        for name, part in self.rest.items():
            maps = part(maps)
            if name in self.wanted:
                kept.append(maps)
        return kept
