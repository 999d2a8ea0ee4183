"""The published image networks, each pinned to exact weights."""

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
