"""OpenCLIP's ResNet, cut at one layer and tuned for inference."""

import pickle
from pathlib import Path

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from stages.errors import CaiaError
from stages.features.folded import Block, Convolution
from stages.features.settings import LAYERS


def load_resnet(backbone: str, weights: Path) -> ModifiedResNet:
    """The image tower alone; building the text tower too would take seconds."""
    config = open_clip.get_model_config(backbone)
    vision = config["vision_cfg"]
    with torch.device("meta"):
        tower = ModifiedResNet(vision["layers"], config["embed_dim"], vision["width"] // 2, width=vision["width"])
    try:
        stored = (
            load_file(weights) if weights.suffix == ".safetensors" else torch.load(weights, "cpu", weights_only=True)
        )
        state = {name.removeprefix("visual."): value for name, value in stored.items() if name.startswith("visual.")}
        tower.load_state_dict(state, assign=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError):
        raise CaiaError(
            f"{weights} is not a plain OpenCLIP weights file for {backbone}. "
            "Give --weights a complete open_clip_model.safetensors."
        ) from None
    return tower.float().eval().requires_grad_(False)


class RegionFeatures(nn.Module):
    """Bytes (pictures, 3, 224, 224) to (pictures, regions, width)."""

    mean: Tensor
    spread: Tensor

    def __init__(self, tower: ModifiedResNet, layer: str, grid: int, dtype: torch.dtype) -> None:
        super().__init__()
        stages = [tower.layer1, tower.layer2, tower.layer3, tower.layer4][: LAYERS.index(layer) + 1]
        blocks = [Block(block) for stage in stages for block in stage]
        head = [tower.attnpool] if layer == "final" else []
        # A blurred picture's faint detail is lost if the first two convolutions round to bfloat16.
        self.first = nn.Sequential(Convolution(tower.conv1, tower.bn1), Convolution(tower.conv2, tower.bn2))
        self.rest = nn.Sequential(Convolution(tower.conv3, tower.bn3), tower.avgpool, *blocks, *head).to(dtype)
        self.to(memory_format=torch.channels_last)
        self.grid, self.dtype = grid, dtype
        self.shape = (1, tower.output_dim) if head else (grid**2, stages[-1][-1].conv3.out_channels)
        self.register_buffer("mean", 255 * torch.tensor(open_clip.OPENAI_DATASET_MEAN)[:, None, None])
        self.register_buffer("spread", 255 * torch.tensor(open_clip.OPENAI_DATASET_STD)[:, None, None])

    @torch.inference_mode()
    def forward(self, pictures: Tensor) -> Tensor:
        pixels = ((pictures - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)
        maps = self.rest(self.first(pixels).to(self.dtype)).float()
        if maps.ndim == 2:
            return maps[:, None]
        # Adaptive pooling as a matrix, because MPS pools only sizes that divide evenly.
        pool = nn.functional.adaptive_avg_pool1d(torch.eye(maps.shape[-1])[None], self.grid)[0].T
        return torch.kron(pool.contiguous(), pool.contiguous()).to(maps.device) @ maps.flatten(2).mT
