"""Names and outlines of image networks. The default one is known in advance, and pinned to exact weights."""

from dataclasses import dataclass
from typing import Any, Self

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
TIMM = "timm:"
SHORT_NAMES = {
    **{model + tag: CLIP_RN50 for model in ("rn50", CLIP_RN50.lower()) for tag in ("", "/openai")},
    "dinov2-small": "timm:vit_small_patch14_dinov2.lvd142m",
    "vit-b/16": "ViT-B-16/openai",
}


def backbone_name(typed: object) -> str:
    """Other names are checked when they are first used, because their libraries are slow to import."""
    name = str(typed).strip()
    if name.lower().startswith(TIMM):
        return name.lower()
    return SHORT_NAMES.get(name.lower().replace("_", "-"), name)


@dataclass(frozen=True)
class Backbone:
    """What planning needs to know of a network, without torch."""

    name: str
    size: int  # pixels a side of its input
    widths: dict[str, int]  # of each layer in order, ending with 'final'
    published: Published

    @classmethod
    def described(cls, facts: dict[str, Any]) -> Self:
        """Its weights are not pinned yet."""
        network = f"{facts['library']} {facts['name'].removeprefix(TIMM)}"
        published = Published(network, "features", facts["repository"], "main", facts["files"][0], "")
        return cls(facts["name"], facts["size"], dict(facts["widths"]), published)


RN50 = Backbone(
    CLIP_RN50,
    224,
    {"stage1": 256, "stage2": 512, "stage3": 1024, "stage4": 2048, "final": 1024},
    BACKBONES[CLIP_RN50],
)
