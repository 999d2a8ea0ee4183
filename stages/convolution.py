"""A frozen network's convolution, rewritten for inference."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fuses_in_one_kernel(device: torch.device) -> bool:
    on_x86 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))
    return on_x86 and torch.backends.mkldnn.is_available()


class Convolution(nn.Module):
    """A convolution with its batch norm folded in, then an optional sum, then ReLU."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool = True) -> None:
        super().__init__()
        self.folded, self.relu = fuse_conv_bn_eval(convolution, norm), relu
        self._packed: Tensor | None = None

    @torch.no_grad()
    def round_to_bfloat16(self, typical: Tensor) -> None:
        """Keeps the output for the `typical` value of each input channel, which plain rounding would shift.

        The kernels want the bias rounded too, so a few weights of the strongest channels make up what it loses.
        """
        layer, self._packed = self.folded, None
        weight, middle = layer.weight.bfloat16(), layer.kernel_size[0] // 2
        wanted = (layer.weight - weight).sum((2, 3)) @ typical + layer.get_parameter("bias")
        lost = wanted - wanted.bfloat16()
        for level, channel in zip(*typical.topk(8), strict=True):
            taps = weight[:, channel, middle, middle]
            before = taps.float()
            taps.copy_(before + lost * level / (level**2 + 1e-4))  # a silent channel can make up nothing
            lost -= (taps - before) * level
        layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(wanted.bfloat16())

    def forward(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """May overwrite `shortcut`."""
        layer = self.folded
        maps = maps.to(layer.weight.dtype)
        if not fuses_in_one_kernel(maps.device):
            maps = layer(maps) if shortcut is None else layer(maps).add_(shortcut)
            return maps.relu_() if self.relu else maps
        # The oneDNN kernels that torch.compile would call, without its need for a compiler.
        ops, geometry = torch.ops.mkldnn, (layer.padding, layer.stride, layer.dilation, layer.groups)
        if self._packed is None:
            self._packed = ops._reorder_convolution_weight(layer.weight, *geometry, maps.shape)
        operands, activation = (maps, self._packed, layer.bias, *geometry), "relu" if self.relu else "none"
        if shortcut is None:
            return ops._convolution_pointwise(*operands, activation, [], "")
        return ops._convolution_pointwise_.binary(shortcut, *operands, "add", 1.0, activation, [], "")
