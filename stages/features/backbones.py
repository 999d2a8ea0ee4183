"""The published image networks, each pinned to exact weights."""

from dataclasses import dataclass

from stages.weights.published import Published

CLIP_RN50 = "RN50-quickgelu"
BACKBONES = {
    CLIP_RN50: Published(
        "OpenCLIP",
        "features",
        "timm/resnet50_clip.openai",
        "ec3d92cf63a5f9d591f0d611b736895966c73076",
        "open_clip_model.safetensors",
        "cf052229dbee4a4222a72ace079b483b",
    ),
}


@dataclass(frozen=True)
class Backbone:
    """What planning needs to know of a network, without torch."""

    name: str
    size: int  # pixels a side of its input
    widths: dict[str, int]  # of each layer in order, ending with 'final'
    published: Published


RN50 = Backbone(
    CLIP_RN50,
    224,
    {"stage1": 256, "stage2": 512, "stage3": 1024, "stage4": 2048, "final": 1024},
    BACKBONES[CLIP_RN50],
)
