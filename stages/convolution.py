"""A frozen network's convolution, rewritten for inference."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stages.hardware import uses_onednn


def private_kernels_work(device: torch.device, gives_known_answer: Callable[[], bool]) -> bool:
    """Whether some of PyTorch's oneDNN operators may be used. They are private, so any release may change them."""
    if not uses_onednn(device) or not torch.cpu.get_capabilities().get("avx2"):
        return False
    try:
        with torch.no_grad():
            return gives_known_answer()
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return False


def _pack(weight: Tensor, geometry: tuple[Any, ...], maps: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, maps.shape)


def _fused(operands: tuple[Any, ...], shortcut: Tensor | None, relu: bool) -> Tensor:
    """The oneDNN kernels that torch.compile would call, without its need for a compiler."""
    ops, activation = torch.ops.mkldnn, "relu" if relu else "none"
    if shortcut is None:
        return ops._convolution_pointwise(*operands, activation, [], "")
    return ops._convolution_pointwise_.binary(shortcut, *operands, "add", 1.0, activation, [], "")


def fuses_in_one_kernel(device: torch.device, dtype: torch.dtype = torch.float32) -> bool:
    def whole(*shape: int) -> Tensor:  # small whole numbers, whose sums are exact in any format
        values = torch.arange(torch.Size(shape).numel()).square().view(shape) % 7 - 2
        return values.to(dtype).contiguous(memory_format=torch.channels_last)

    def gives_known_answer() -> bool:
        maps, weight, bias = whole(1, 2, 6, 6), whole(2, 2, 3, 3), whole(2, 1, 1, 1).flatten()
        plain = nn.functional.conv2d(maps, weight, bias, stride=2, padding=3)
        geometry, shortcut = ((3, 3), (2, 2), (1, 1), 1), whole(*plain.shape)
        operands, summed = (maps, _pack(weight, geometry, maps), bias, *geometry), (plain + shortcut).relu()
        return _fused(operands, None, False).equal(plain) and _fused(operands, shortcut, True).equal(summed)

    return private_kernels_work(device, gives_known_answer)


class Convolution(nn.Module):
    """A convolution with its batch norm folded in, then an optional sum, then ReLU."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool = True) -> None:
        super().__init__()
        self.folded, self.relu = fuse_conv_bn_eval(convolution, norm), relu
        self._fuses: bool | None = None  # tried at the first pass on a processor
        self._packed: Tensor | None = None

    @torch.no_grad()
    def round_to_bfloat16(self, typical: Tensor) -> None:
        """Keeps the output for the `typical` value of each input channel, which plain rounding would shift.

        The kernels want the bias rounded too, so a few weights of the strongest channels make up what it loses.
        """
        layer, self._fuses, self._packed = self.folded, None, None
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
        if maps.is_cpu and self._fuses is None:
            self._fuses = fuses_in_one_kernel(maps.device, maps.dtype)
        if not (maps.is_cpu and self._fuses):
            maps = layer(maps) if shortcut is None else layer(maps).add_(shortcut)
            return maps.relu_() if self.relu else maps
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        if self._packed is None:
            self._packed = _pack(layer.weight, geometry, maps)
        return _fused((maps, self._packed, layer.bias, *geometry), shortcut, self.relu)
