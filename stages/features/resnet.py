"""CLIP RN50, cut after the last layer that is wanted and tuned for inference."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from stages.convolution import Convolution
from stages.features.backbones import RN50
from stages.features.calibration import calibration_pictures
from stages.features.folded import Block, Embedding
from stages.features.layers import FINAL
from stages.features.quantised import QuantisedStages
from stages.features.regions import Network

PICTURES_FOR_MEANS, PICTURES_FOR_RANGES = 2, 12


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
    def __init__(
        self,
        tower: ModifiedResNet,
        layers: Sequence[str],
        precision: str,
        size: int = RN50.size,
        sharpness: float = 0.5,
    ) -> None:
        """`precision` is the coarsest number format that it may use. `sharpness` is as in `Views`."""
        super().__init__(size, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        self.wanted, self._sharpness = layers, sharpness
        # A blurred picture's faint detail is lost if the first two convolutions round.
        self.first = nn.Sequential(Convolution(tower.conv1, tower.bn1), Convolution(tower.conv2, tower.bn2))
        names = list(RN50.widths)
        self.rest = nn.ModuleDict({name: _part(tower, name) for name in names[: names.index(layers[-1]) + 1]})
        self.quantised: QuantisedStages | None = None
        self.to(memory_format=torch.channels_last)
        if precision == "int8":
            self._quantise()
        elif precision == "bfloat16" and _safe_to_round(layers):
            self._round(_safe_to_round(layers))

    def _calibration(self, count: int) -> Tensor:
        return self.scaled(torch.from_numpy(calibration_pictures(count, self._sharpness)))

    @torch.no_grad()
    def _round(self, stages: Sequence[str]) -> None:
        parts = [part for name, stage in self.rest.items() if name in stages for part in stage.modules()]
        typical: dict[Any, Tensor] = {}

        def note(part: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            typical[part] = inputs[0].mean((0, 2, 3))

        with ExitStack() as hooks:
            for part in parts:
                if isinstance(part, Convolution):
                    hooks.enter_context(part.register_forward_pre_hook(note))
            self(self._calibration(PICTURES_FOR_MEANS))
        for convolution, means in typical.items():
            convolution.round_to_bfloat16(means)
        self.precision = "bfloat16"

    @torch.no_grad()
    def _quantise(self) -> None:
        self.first.extend(
            nn.Sequential(*[part for part in self.rest["stage1"].children() if not isinstance(part, Block)])
        )
        stages = {
            name: [part for part in stage.children() if isinstance(part, Block)] for name, stage in self.rest.items()
        }
        self.quantised = QuantisedStages(stages, self.wanted, self.first(self._calibration(PICTURES_FOR_RANGES)))
        self.rest.clear()
        self.precision = "int8"

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps, kept = self.first(pixels), []
        if self.quantised:
            return self.quantised(maps)
        for name, part in self.rest.items():
            maps = part(maps)
            if name in self.wanted:
                kept.append(maps)
        return kept
