"""CLIP RN50 as it is, for training through it."""

from pathlib import Path

import open_clip
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from stages.features.backbones import BACKBONES, CLIP_RN50
from stages.weights.loading import load_network


class InputScaling(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        mean, spread = pixels.new_tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])[..., None, None]
        return (pixels - mean) / spread


def empty_resnet() -> ModifiedResNet:
    """The image tower alone; building the text tower too would take seconds."""
    config = open_clip.get_model_config(CLIP_RN50)
    vision = config["vision_cfg"]
    return ModifiedResNet(vision["layers"], config["embed_dim"], vision["width"] // 2, width=vision["width"])


def trainable_clip(weights: Path | None) -> ModifiedResNet:
    if weights is None:
        return empty_resnet()
    return load_network(weights, BACKBONES[CLIP_RN50], lambda _: empty_resnet(), "visual.")
