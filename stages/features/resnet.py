"""OpenCLIP's ResNet, cut at one layer and tuned for inference."""

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from stages.convolution import Convolution
from stages.features.folded import Block
from stages.features.settings import LAYERS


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
        self.grid = grid
        self.shape = (1, tower.output_dim) if head else (grid**2, stages[-1][-1].conv3.out_channels)
        self.register_buffer("mean", 255 * torch.tensor(open_clip.OPENAI_DATASET_MEAN)[:, None, None])
        self.register_buffer("spread", 255 * torch.tensor(open_clip.OPENAI_DATASET_STD)[:, None, None])

    @torch.inference_mode()
    def forward(self, pictures: Tensor) -> Tensor:
        pixels = ((pictures - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)
        maps = self.rest(self.first(pixels)).float()
        if maps.ndim == 2:
            return maps[:, None]
        # Adaptive pooling as a matrix, because MPS pools only sizes that divide evenly.
        pool = nn.functional.adaptive_avg_pool1d(torch.eye(maps.shape[-1])[None], self.grid)[0].T
        return torch.kron(pool.contiguous(), pool.contiguous()).to(maps.device) @ maps.flatten(2).mT
