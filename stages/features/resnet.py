"""OpenCLIP's ResNet, cut at one layer and tuned for inference."""

import pickle
from itertools import pairwise
from pathlib import Path

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stages.errors import CaiaError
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


def _fold_batch_norms(module: nn.Module) -> None:
    """In this network every batch norm is registered right after its convolution."""
    children = list(module.named_children())
    for (name, layer), (next_name, following) in pairwise(children):
        if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(module, name, fuse_conv_bn_eval(layer, following))
            setattr(module, next_name, nn.Identity())
    for _, child in children:
        _fold_batch_norms(child)


class RegionFeatures(nn.Module):
    """Bytes (pictures, 3, 224, 224) to (pictures, regions, width). It takes over the tower's layers."""

    mean: Tensor
    spread: Tensor

    def __init__(self, tower: ModifiedResNet, layer: str, grid: int, dtype: torch.dtype) -> None:
        super().__init__()
        _fold_batch_norms(tower)
        later = [tower.layer1, tower.layer2, tower.layer3, tower.layer4, tower.attnpool]
        depth = LAYERS.index(layer) + 1
        # A blurred picture's faint detail is lost if the first two convolutions round to bfloat16.
        self.first = nn.Sequential(tower.conv1, tower.act1, tower.conv2, tower.act2)
        self.rest = nn.Sequential(tower.conv3, tower.act3, tower.avgpool, *later[:depth]).to(dtype)
        self.to(memory_format=torch.channels_last)
        self.grid, self.dtype = grid, dtype
        self.shape = (1, tower.output_dim) if layer == "final" else (grid**2, later[depth - 1][-1].conv3.out_channels)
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
