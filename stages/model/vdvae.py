"""The very deep VAE of Child (2021) for 64 x 64 pictures, under the tensor names of its ImageNet checkpoint."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

SIZE, MIXTURES = 64, 10
PIXEL_MEAN, PIXEL_SPREAD = 115.92961967, 69.37404
# The side of each block's input. An encoder block pools when the next one is smaller.
ENCODER = [side for side, count in ((64, 12), (32, 21), (16, 10), (8, 9), (4, 8), (1, 5)) for _ in range(count)]
DECODER = [side for side, count in ((1, 2), (4, 4), (8, 8), (16, 16), (32, 32), (64, 13)) for _ in range(count)]
SIDES = sorted(set(DECODER))

Draw = Callable[[Sequence[int]], Tensor]  # random numbers for a batch, given the shape of one picture's


class Stack(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, side: int) -> None:
        super().__init__()
        narrow, kernel = width // 4, 3 if side > 2 else 1
        self.c1 = nn.Conv2d(inputs, narrow, 1)
        self.c2 = nn.Conv2d(narrow, narrow, kernel, padding=kernel // 2)
        self.c3 = nn.Conv2d(narrow, narrow, kernel, padding=kernel // 2)
        self.c4 = nn.Conv2d(narrow, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        for convolution in (self.c1, self.c2, self.c3, self.c4):
            x = convolution(functional.gelu(x))
        return x


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_conv = nn.Conv2d(3, width, 3, padding=1)
        self.enc_blocks = nn.ModuleList(Stack(width, width, width, side) for side in ENCODER)

    def forward(self, pictures: Tensor) -> dict[int, Tensor]:
        """The last activation of each side."""
        x, last = self.in_conv(pictures), {}
        for block, side, after in zip(self.enc_blocks, ENCODER, [*ENCODER[1:], 1], strict=True):
            summed = x + block(x)
            last[side] = summed if after == side else x
            x = summed if after == side else functional.avg_pool2d(summed, side // after)
        return last


class Layer(nn.Module):
    def __init__(self, width: int, depth: int, side: int) -> None:
        super().__init__()
        self.enc = Stack(2 * width, width, 2 * depth, side)
        self.prior = Stack(width, width, 2 * depth + width, side)
        self.resnet = Stack(width, width, width, side)
        self.z_proj = nn.Conv2d(depth, width, 1)


class Decoder(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.width, self.depth = width, depth
        self.dec_blocks = nn.ModuleList(Layer(width, depth, side) for side in DECODER)
        self.bias_xs = nn.ParameterList(torch.zeros(1, width, side, side) for side in SIDES)
        self.gain, self.bias = nn.Parameter(torch.ones(1, width, 1, 1)), nn.Parameter(torch.zeros(1, width, 1, 1))
        self.out_net = nn.ModuleDict({"out_conv": nn.Conv2d(width, 10 * MIXTURES, 1)})

    def descend(self, batch: int, choose: Callable[[int, Tensor, Tensor], Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's latent and the state after it. `choose` gets the layer's number, its state and its prior."""
        state = self.bias_xs[0].expand(batch, -1, -1, -1)
        for number, side in enumerate(DECODER):
            layer = self.get_submodule(f"dec_blocks.{number}")
            assert isinstance(layer, Layer)
            if side != state.shape[-1]:
                state = functional.interpolate(state, size=side, mode="nearest") + self.bias_xs[SIDES.index(side)]
            prior, update = layer.prior(state).split([2 * self.depth, self.width], 1)
            latent = choose(number, state, prior)
            state = state + update + layer.z_proj(latent)
            state = state + layer.resnet(state)
            yield latent, state


def _gaussian(statistics: Tensor, normal: Draw | None) -> Tensor:
    mean, log_spread = statistics.chunk(2, 1)
    return mean + log_spread.exp() * normal(mean.shape[1:]) if normal else mean


class Vdvae(nn.Module):
    """Where `normal` is None, each draw is replaced by its mean."""

    def __init__(self, width: int = 512, depth: int = 16) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(width), Decoder(width, depth)

    def sizes(self, layers: int) -> list[int]:
        return [self.decoder.depth * side**2 for side in DECODER[:layers]]

    def encode(self, normalised: Tensor, layers: int, normal: Draw | None = None) -> Tensor:
        """(batch, 3, 64, 64) to the first layers' latents, (batch, latents). Later layers never run."""
        seen = self.encoder(normalised)

        def posterior(number: int, state: Tensor, _prior: Tensor) -> Tensor:
            both = torch.cat([state, seen[DECODER[number]]], 1)
            return _gaussian(self.decoder.get_submodule(f"dec_blocks.{number}.enc")(both), normal)

        descent = self.decoder.descend(len(normalised), posterior)
        return torch.cat([next(descent)[0].flatten(1) for _ in range(layers)], 1)

    def decode(self, latents: Tensor, layers: int, normal: Draw | None = None) -> Tensor:
        """Each pixel's mixture, (batch, 100, 64, 64). Later layers draw from their priors."""
        given = latents.split(self.sizes(layers), 1)

        def given_or_prior(number: int, state: Tensor, prior: Tensor) -> Tensor:
            return given[number].unflatten(1, (-1, *state.shape[2:])) if number < layers else _gaussian(prior, normal)

        for _, state in self.decoder.descend(len(latents), given_or_prior):
            last = state
        return self.decoder.out_net["out_conv"](last * self.decoder.gain + self.decoder.bias)


def draw_pixels(mixtures: Tensor, uniform: Draw) -> Tensor:
    """(batch, 3, height, width) in 0..255, from a mixture of logistics in which each colour leans on those before."""
    logits, colours = mixtures[:, :MIXTURES], mixtures[:, MIXTURES:].unflatten(1, (3, 3, MIXTURES))

    def inside(shape: Sequence[int]) -> Tensor:
        return 1e-5 + (1 - 2e-5) * uniform(shape)

    component = (logits - inside(logits.shape[1:]).log().neg().log()).argmax(1)  # a draw from their softmax
    mean, log_scale, lean = colours.take_along_dim(component[:, None, None, None], 3).squeeze(3).unbind(2)
    value, lean = mean + log_scale.clamp(min=-7).exp() * inside(mean.shape[1:]).logit(), lean.tanh()
    red = value[:, 0].clamp(-1, 1)
    green = (value[:, 1] + lean[:, 0] * red).clamp(-1, 1)
    blue = (value[:, 2] + lean[:, 1] * red + lean[:, 2] * green).clamp(-1, 1)
    return (torch.stack([red, green, blue], 1) + 1) * 127.5
