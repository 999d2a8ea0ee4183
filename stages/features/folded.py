"""A frozen ResNet's layers, rewritten for inference."""

import torch
from open_clip.modified_resnet import AttentionPool2d, Bottleneck
from torch import Tensor, nn

from stages.convolution import Convolution


class Block(nn.Module):
    def __init__(self, block: Bottleneck) -> None:
        super().__init__()
        narrow = Convolution(block.conv1, block.bn1), Convolution(block.conv2, block.bn2)
        self.narrow = nn.Sequential(*narrow, block.avgpool)
        self.widen = Convolution(block.conv3, block.bn3)
        self.shortcut = nn.Sequential()
        if block.downsample:
            _, convolution, norm = block.downsample
            self.shortcut = nn.Sequential(block.avgpool, Convolution(convolution, norm, relu=False))

    def forward(self, maps: Tensor) -> Tensor:
        return self.widen(self.narrow(maps), self.shortcut(maps))


class Embedding(nn.Module):
    """CLIP's attention pool, for the one query whose answer is kept. It projects that query, not all 50 positions."""

    def __init__(self, pool: AttentionPool2d) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, maps: Tensor) -> Tensor:
        pool, tokens, heads = self.pool, maps.float().flatten(2).mT, (self.pool.num_heads, -1)
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + pool.positional_embedding
        query = pool.q_proj(tokens[:, 0]).unflatten(1, heads)
        # The keys' bias adds the same to every score, so it drops out.
        sought = torch.einsum("nhd,hdc->nhc", query, pool.k_proj.weight.unflatten(0, heads))
        mixed = (sought @ tokens.mT / query.shape[-1] ** 0.5).softmax(-1) @ tokens
        values = torch.einsum("nhc,hdc->nhd", mixed, pool.v_proj.weight.unflatten(0, heads))
        return pool.c_proj(values.flatten(1) + pool.v_proj.bias)
