"""A frozen ResNet's layers, rewritten for inference."""

from open_clip.modified_resnet import Bottleneck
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
