"""U2Net (Qin et al. 2020): a U-net whose stages are U-nets. Layers are named as in the published weights."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from stages.convolution import Convolution

# Each stage's inner and output channels, in this order.
STAGES = ("1", "2", "3", "4", "5", "6", "5d", "4d", "3d", "2d", "1d")
FULL = [(32, 64), (32, 128), (64, 256), (128, 512), (256, 512), (256, 512)]
FULL += [(256, 512), (128, 256), (64, 128), (32, 64), (16, 64)]
SMALL = [(16, 64)] * len(STAGES)
LEVELS = range(1, 7)


class Layer(nn.Sequential):
    def __init__(self, width_in: int, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv_s1 = nn.Conv2d(width_in, width, 3, padding=dilation, dilation=dilation)
        self.bn_s1, self.relu = nn.BatchNorm2d(width), nn.ReLU()


def _halved(maps: Tensor) -> Tensor:
    return max_pool2d(maps, 2, ceil_mode=True)


def _enlarged(maps: Tensor, like: Tensor) -> Tensor:
    return maps if maps.shape[2:] == like.shape[2:] else interpolate(maps, like.shape[2:], mode="bilinear")


def _joined(deep: Tensor, skipped: Tensor) -> Tensor:
    return torch.cat([_enlarged(deep, skipped), skipped], 1)


class ResidualU(nn.ModuleDict):
    """One stage. At the two coarsest levels it dilates instead of pooling."""

    def __init__(self, level: int, width_in: int, inner: int, width: int) -> None:
        super().__init__()
        self.depth, self.pools = max(8 - level, 4), level <= 4
        dilations = [1] * (self.depth - 1) + [2] if self.pools else [1, 2, 4, 8]
        self["rebnconvin"] = Layer(width_in, width)
        for step, dilation in enumerate(dilations, 1):
            self[f"rebnconv{step}"] = Layer(width if step == 1 else inner, inner, dilation)
            if step < self.depth:
                self[f"rebnconv{step}d"] = Layer(2 * inner, width if step == 1 else inner, dilation)

    def forward(self, maps: Tensor) -> Tensor:
        maps = entry = self["rebnconvin"](maps)
        skipped = []
        for step in range(1, self.depth):
            maps = self[f"rebnconv{step}"](_halved(maps) if self.pools and step > 1 else maps)
            skipped.append(maps)
        maps = self[f"rebnconv{self.depth}"](maps)
        for step in reversed(range(1, self.depth)):
            maps = self[f"rebnconv{step}d"](_joined(maps, skipped.pop()))
        return maps.add_(entry)


class U2Net(nn.ModuleDict):
    """Normalised pixels (pictures, 3, height, width) to the logits of saliency (pictures, 1, height, width)."""

    def __init__(self, widths: list[tuple[int, int]]) -> None:
        super().__init__()
        width_in = 3
        for name, (inner, width) in zip(STAGES, widths, strict=True):
            level, decodes = int(name[0]), name.endswith("d")
            self[f"stage{name}"] = ResidualU(level, 2 * width_in if decodes else width_in, inner, width)
            if decodes or level == LEVELS[-1]:
                self[f"side{level}"] = nn.Conv2d(width, 1, 3, padding=1)
            width_in = width
        self["outconv"] = nn.Conv2d(len(LEVELS), 1, 1)

    @classmethod
    def suiting(cls, state: Mapping[str, Tensor]) -> "U2Net":
        return cls(SMALL if state["side6.weight"].shape[1] == SMALL[-1][1] else FULL)

    def tuned(self, dtype: torch.dtype) -> "U2Net":
        """Rewrite the loaded network for inference."""
        for path, layer in list(self.named_modules()):
            if isinstance(layer, Layer):
                stage, name = path.split(".")
                # These narrow layers cancel biases of up to 200, so rounding them would shift outlines.
                delicate = stage in ("stage2d", "stage1d") and name not in ("rebnconvin", "rebnconv1")
                folded = Convolution(layer.conv_s1, layer.bn_s1)
                self.set_submodule(path, folded.to(torch.float32 if delicate else dtype))
        return self.to(memory_format=torch.channels_last)

    def forward(self, maps: Tensor) -> Tensor:
        skipped = []
        for level in LEVELS[:-1]:
            skipped.append(self[f"stage{level}"](maps))
            maps = _halved(skipped[-1])
        maps = self["stage6"](maps)
        sides = [self["side6"](maps.float())]
        for level in reversed(LEVELS[:-1]):
            maps = self[f"stage{level}d"](_joined(maps, skipped.pop()))
            sides.insert(0, self[f"side{level}"](maps.float()))
        return self["outconv"](torch.cat([_enlarged(side, maps) for side in sides], 1))
