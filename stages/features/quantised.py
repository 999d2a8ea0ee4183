"""A folded ResNet's stages in 8-bit integers, with oneDNN's kernels.

A map is bytes that count `steps`, one for each channel. The steps fold into the weights, so they cost no time.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stages.convolution import private_kernels_work
from stages.features.folded import Block

HEADROOM = 1.25


def _steps(samples: Sequence[Tensor]) -> Tensor:
    """Midway between each channel's own range and the widest: a quiet channel may be louder on a new picture."""
    peaks = torch.stack([maps.amax((0, 2, 3)) for maps in samples]).amax(0)
    widest = peaks.max().clamp(min=1e-6)
    midway = (peaks.clamp(min=widest / 1000) * widest).sqrt()
    return torch.maximum(midway, HEADROOM * peaks)[:, None, None] / 255


class _Kernel(nn.Module):
    """Bytes to bytes: a convolution with whole weights, a scale and a bias, an optional sum, then ReLU."""

    def __init__(self, whole: Tensor, scale: Tensor, bias: Tensor | None, stride: int = 1, groups: int = 1) -> None:
        super().__init__()
        self.whole, self.scale, self.bias = whole.to(torch.int8).contiguous(), scale, bias
        self.geometry = [stride] * 2, [(whole.shape[-1] - 1) // 2] * 2, [1, 1], groups
        self._zeros = torch.zeros(len(scale), dtype=torch.long)
        self._packed: Tensor | None = None

    def forward(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Overwrites `shortcut`."""
        ops, unscaled = torch.ops.onednn, (1.0, 0)
        if self._packed is None:
            self._packed = ops.qconv_prepack(self.whole, self.scale, *unscaled, *self.geometry, maps.shape)
        inputs = maps, *unscaled, self._packed, self.scale, self._zeros
        rest = self.bias, *self.geometry, *unscaled, None
        if shortcut is None:
            return ops.qconv_pointwise(*inputs, *rest, "relu", [], "")
        return ops.qconv2d_pointwise.binary(*inputs, shortcut, *rest, *unscaled, "sum", 1.0, "relu", [], "")


def has_int8_kernels(device: torch.device) -> bool:
    def gives_known_answer() -> bool:
        kernel = _Kernel(torch.full((2, 2, 1, 1), 4), torch.full([2], 0.5), torch.ones(2))
        threes = torch.full((1, 2, 2, 2), 3, dtype=torch.uint8).contiguous(memory_format=torch.channels_last)
        return bool((kernel(threes) == 13).all() and (kernel(threes, threes.clone()) == 16).all())

    return private_kernels_work(device, gives_known_answer)


def _convolution(layers: Sequence[Any], sample: Tensor, steps_in: Tensor, steps_out: Tensor) -> _Kernel:
    """The sum of the layers, whose inputs are joined."""
    weight = torch.cat([layer.weight for layer in layers], 1) * steps_in
    unit = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / 127
    whole = (weight / unit).round()
    lost = (weight - whole * unit).sum((2, 3)) @ (sample / steps_in).mean((0, 2, 3))  # on average, by rounding
    bias = sum((layer.bias for layer in layers), lost)
    return _Kernel(whole, unit.flatten() / steps_out.flatten(), bias / steps_out.flatten())


def _pool(plain: nn.Module, width: int) -> nn.Module:
    """PyTorch's own pooling takes no bytes."""
    if not isinstance(plain, nn.AvgPool2d):
        return plain
    return _Kernel(torch.ones(width, 1, 2, 2), torch.full([width], 1 / 4), None, stride=2, groups=width)


class _Block(nn.Module):
    def __init__(self, block: Block, sample: Tensor, steps_in: Tensor, steps_out: Tensor) -> None:
        super().__init__()
        *convolutions, pool = block.narrow
        self.narrow, maps, steps = nn.Sequential(), sample, steps_in
        for convolution in convolutions:
            before, maps = (maps, steps), convolution(maps)
            steps = _steps([maps])
            self.narrow.append(_convolution([convolution.folded], *before, steps))
        self.narrow.append(_pool(pool, len(steps)))
        self.shortcut = None
        last: list[nn.Module] = [block.widen.folded]
        if len(block.shortcut):  # its output has a sign, so it is summed inside one convolution and never stored
            self.shortcut, last = _pool(pool, len(steps_in)), [*last, block.shortcut.get_submodule("1.folded")]
            maps, steps = torch.cat([maps, sample], 1), torch.cat([steps, steps_in])
        self.widen = _convolution(last, maps, steps, steps_out)

    def forward(self, maps: Tensor) -> Tensor:
        if self.shortcut is None:
            return self.widen(self.narrow(maps), maps)
        return self.widen(torch.cat([self.narrow(maps), self.shortcut(maps)], 1))


class QuantisedStages(nn.Module):
    """The stem's output to the stages that are wanted, both in float32. `sample` is such an output."""

    def __init__(self, stages: Mapping[str, Sequence[Block]], wanted: Sequence[str], sample: Tensor) -> None:
        super().__init__()
        self.entry = steps = _steps([sample])
        self.stages, self.exits = nn.ModuleDict(), {}
        for name, blocks in stages.items():
            samples = [sample]
            for block in blocks:
                samples.append(block(samples[-1].clone()))
            *inputs, sample = samples
            shared = _steps(samples[1:])  # a stage's blocks add to one map
            each = zip(blocks, inputs, [steps] + [shared] * (len(blocks) - 1), strict=True)
            self.stages[name], steps = nn.Sequential(*(_Block(*parts, shared) for parts in each)), shared
            if name in wanted:
                self.exits[name] = shared

    def forward(self, maps: Tensor) -> list[Tensor]:
        maps, kept = maps.div_(self.entry).round_().clamp_(max=255).byte(), []
        for name, stage in self.stages.items():
            maps = stage(maps)
            if name in self.exits:
                kept.append(maps * self.exits[name])
        return kept
