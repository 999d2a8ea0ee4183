"""The picture side of the closed form: one kernel over views, layers and grid positions, and its components.

A block is one layer of one view. Each block has a covariance between grid positions, which says how much each
position matters and how far neighbours are pooled. The kernel is the sum over blocks.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from stages.model.architecture import BLENDS, Architecture
from stages.model.codes import COPY, LOOK_WIDTH, Coder, Codes, main_axes

FEWEST_AXES, VALUES_A_BLOCK = 128, 2048  # a coarse grid keeps more of a layer's axes
POOLING = 0.17  # of the picture's width: how far neighbouring positions are alike before any is learned
EVIDENCE_STEPS = 6
BLOCK_PRIOR, POSITION_PRIOR = 1.0, 4.0  # in degrees of freedom that speak for no change
NOISE_RATIOS = torch.logspace(-1.5, 3, 19)


def _leading_axes(vectors: Tensor, count: int) -> Tensor:
    """Return nearly the `main_axes`, several times faster where they are few of many."""
    flat = vectors.flatten(0, -2)
    if flat.shape[1] <= 2 * count:
        return main_axes(flat, count)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return torch.svd_lowrank(flat.T @ flat, count + count // 4)[0][:, :count]


class FeatureAxes(nn.Module):
    """Reduces features (pictures, views, regions, width) to each layer's principal axes, at every grid position.

    The result is (pictures, groups, regions, axes). The first group is the mean of the blurred views, and the
    second, if there is one, is the sharp picture.
    """

    axes: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.views, self.groups = shape.views, 1 + shape.sharp
        most = max(FEWEST_AXES, VALUES_A_BLOCK // shape.feature_regions)
        kept = [min(width, most) for width in shape.layer_widths]
        self.inputs, self.outputs = (
            [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))] for sizes in (shape.layer_widths, kept)
        )
        self.width = sum(kept)
        self.register_buffer("axes", torch.zeros(self.groups, shape.feature_width, max(kept)))

    def blocks(self) -> Iterator[tuple[int, slice]]:
        return ((group, layer) for group in range(self.groups) for layer in self.outputs)

    def group(self, features: Tensor, group: int, views: slice = slice(None)) -> Tensor:
        chosen = features[:, self.views :] if group else features[:, : self.views][:, views]
        return sum(chosen[:, 1:].unbind(1), chosen[:, 0].float()) / chosen.shape[1]

    def reduce(self, values: Tensor, group: int) -> Tensor:
        layers = zip(self.inputs, self.outputs, strict=True)
        return torch.cat(
            [values[..., own] @ self.axes[group, own, : kept.stop - kept.start] for own, kept in layers], 2
        )

    def fit(self, features: Tensor) -> None:
        """Find the axes from training pictures, and scale every block to the same variance."""
        for group in range(self.groups):
            for own, kept in zip(self.inputs, self.outputs, strict=True):
                values = self.group(features[..., own], group)
                values = values - values.mean(0)
                axes = _leading_axes(values, kept.stop - kept.start)
                variance = (values @ axes).square().sum(2).mean()
                self.axes[group, own, : axes.shape[1]] = axes * variance.rsqrt() if variance > 1e-12 else 0

    def forward(self, features: Tensor, views: slice = slice(None)) -> Tensor:
        return torch.stack([self.reduce(self.group(features, group, views), group) for group in range(self.groups)], 1)


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix.double())
    return (vectors * values.clamp(min=1e-12) ** exponent @ vectors.T).float()


def _evidence_step(seen: Tensor, expected: Tensor) -> Tensor:
    """Return the change to a block's mixing. Its size has all positions' evidence behind it, so it moves faster."""
    size = (seen.trace() + BLOCK_PRIOR) / (expected.trace() + BLOCK_PRIOR)
    prior = POSITION_PRIOR * torch.eye(len(seen))
    whitener = _power(expected + prior, -0.5)
    return _power(whitener @ (seen / size + prior) @ whitener, 0.5) * size.clamp(0.4, 2.5)


class PictureKernel:
    """The linear kernel of reduced features, after each block's positions have been mixed by a matrix."""

    def __init__(self, axes: FeatureAxes, regions: int) -> None:
        side = round(regions**0.5)
        along = (torch.arange(side) + 0.5) / side
        alike = (-0.5 * ((along[:, None] - along) / POOLING).square()).exp()
        start = _power(torch.kron(alike, alike) + 0.02 * torch.eye(regions), 0.5)
        self.blocks = list(axes.blocks())
        self.mixing = [start] * len(self.blocks)

    def mixed(self, reduced: Tensor, transposed: bool = False) -> Tensor:
        mixed = torch.empty_like(reduced)
        for (group, layer), mixing in zip(self.blocks, self.mixing, strict=True):
            mixed[:, group, :, layer] = (mixing.T if transposed else mixing) @ reduced[:, group, :, layer]
        return mixed

    def spectrum(self, centred: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scale the kernel to a mean of 1 on its diagonal. Return the mixed features, eigenvalues and eigenvectors."""
        mixed = self.mixed(centred)
        gram = mixed.flatten(1) @ mixed.flatten(1).T
        size = gram.diagonal().mean().clamp(min=1e-20)
        self.mixing = [mixing / size.sqrt() for mixing in self.mixing]
        values, vectors = torch.linalg.eigh(gram / size)
        return mixed.div_(size.sqrt()), values.flip(0).clamp(min=0), vectors.flip(1)

    def components(self, centred: Tensor) -> tuple[Tensor, Tensor]:
        """Return these pictures' kernel principal components, and the directions that give them for any picture."""
        mixed, values, vectors = self.spectrum(centred)
        count = max(1, int((values > 1e-5 * values[0]).sum()))
        vectors, lengths = vectors[:, :count], values[:count].sqrt().clamp(min=1e-6)
        directions = ((vectors / lengths).T @ mixed.flatten(1)).view(count, *centred.shape[1:])
        return vectors * lengths, self.mixed(directions, transposed=True).flatten(1).T

    def learn(self, centred: Tensor, responses: Tensor, weights: Tensor) -> None:
        """Raise the marginal likelihood of responses (pictures, components), by MacKay's fixed-point rule.

        A position gains weight where the fitted coefficients are larger than the kernel expects them to be.
        Each component counts by its weight.
        """
        for _ in range(EVIDENCE_STEPS):
            mixed, values, vectors = self.spectrum(centred)
            along, totals = vectors.T @ responses, values + NOISE_RATIOS[:, None]
            scales = (totals.reciprocal() @ along.square() / len(along)).clamp(min=1e-20)
            ratio = (scales.log() + totals.log().mean(1, keepdim=True)).argmin(0)
            scale = scales.gather(0, ratio[None])
            precision = totals[ratio].T.reciprocal()
            duals = vectors @ (precision * along * (weights / scale).sqrt())
            found = (duals.T @ mixed.flatten(1)).view(-1, *mixed.shape[1:])
            expected = ((vectors * (precision @ weights).sqrt()).T @ mixed.flatten(1)).view_as(mixed)
            for number, (group, layer) in enumerate(self.blocks):
                seen, usual = (
                    torch.einsum("nrk,nsk->rs", part[:, group, :, layer], part[:, group, :, layer])
                    for part in (found, expected)
                )
                self.mixing[number] = _evidence_step(seen, usual) @ self.mixing[number]

    def shares(self, centred: Tensor) -> Tensor:
        """Return each block's share of the kernel at each position: (groups, layers, regions)."""
        mixed = self.mixed(centred)
        power = torch.stack([mixed[:, group, :, layer].square().sum((0, 2)) for group, layer in self.blocks])
        return (power / power.sum().clamp(min=1e-20)).unflatten(0, (centred.shape[1], -1))


class ComponentCoder(Coder):
    """Codes each picture by linear components of its reduced features, and by what attention needs besides."""

    directions: Tensor
    centre: Tensor
    change_axes: Tensor
    look_axes: Tensor
    look_centre: Tensor
    region_axes: Tensor  # (regions, rank, components): what a change along each axis in each region does

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.reduced, blends = shape, FeatureAxes(shape), shape.fusion in BLENDS
        width, regions = self.reduced.width, shape.feature_regions
        self.register_buffer("directions", torch.zeros(self.reduced.groups * regions * width, shape.components))
        self.register_buffer("centre", torch.zeros(shape.components))
        self.register_buffer("change_axes", torch.zeros(width, min(shape.rank, width) * blends))
        self.register_buffer("look_axes", torch.zeros(width, min(LOOK_WIDTH, width) * blends))
        self.register_buffer("look_centre", torch.zeros(width))
        self.register_buffer("region_axes", torch.zeros(regions, self.change_axes.shape[1], shape.components))

    def _change(self, features: Tensor) -> Tensor:
        return self.reduced.reduce(features[:, 0].float() - features[:, 1], 0)

    def fit(self, features: Tensor) -> None:
        """Centre the components, whose axes and directions are already set, and find attention's axes."""
        self.centre += self(features).base.mean((0, 1))
        if self.change_axes.numel():
            even = self.reduced.reduce(self.reduced.group(features, 0), 0)
            self.look_centre.copy_(even.mean((0, 1)))
            self.look_axes.copy_(_leading_axes(even - self.look_centre, self.look_axes.shape[1]))
            self.change_axes.copy_(_leading_axes(self._change(features), self.change_axes.shape[1]))
            blurred = self.directions.view(self.reduced.groups, *even.shape[1:], -1)[0]
            self.region_axes.copy_(self.change_axes.T @ blurred)

    def forward(self, features: Tensor) -> Codes:
        reduced = self.reduced(features, COPY.get(self.shape.fusion, slice(None)))
        base, look = reduced.flatten(1) @ self.directions - self.centre, (reduced[:, 0] - self.look_centre)
        change = self._change(features) if self.change_axes.numel() else look
        return Codes(base[:, None], change @ self.change_axes, look @ self.look_axes)
