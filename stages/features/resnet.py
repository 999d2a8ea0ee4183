"""CLIP RN50, cut after the last layer that is wanted and tuned for inference."""

from collections.abc import Sequence

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from stages.convolution import Convolution
from stages.features.backbones import RN50
from stages.features.folded import Block
from stages.features.regions import Network

# In bfloat16 these drift to a cosine of 0.99 from float32 on photographs; earlier layers keep 0.9999.
FLOAT32_LAYERS = ("stage4", "final")


class TunedResNet(Network):
    def __init__(self, tower: ModifiedResNet, layers: Sequence[str], may_round: bool) -> None:
        super().__init__(RN50.size, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        self.wanted, names = layers, list(RN50.widths)
        self.precision = "bfloat16" if may_round and layers[-1] not in FLOAT32_LAYERS else "float32"
        stages = [tower.layer1, tower.layer2, tower.layer3, tower.layer4][: names.index(layers[-1]) + 1]
        parts = [nn.Sequential(*map(Block, stage)) for stage in stages] + [tower.attnpool] * (layers[-1] == "final")
        parts[0] = nn.Sequential(Convolution(tower.conv3, tower.bn3), tower.avgpool, parts[0])
        # A blurred picture's faint detail is lost if the first two convolutions round to bfloat16.
        self.first = nn.Sequential(Convolution(tower.conv1, tower.bn1), Convolution(tower.conv2, tower.bn2))
        self.rest = nn.ModuleDict(dict(zip(names, parts, strict=False))).to(getattr(torch, self.precision))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps, kept = self.first(pixels), []
        for name, part in self.rest.items():
            maps = part(maps)
            if name in self.wanted:
                kept.append(maps)
        return kept
