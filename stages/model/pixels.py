"""The paper's own decoder: the copies are blended pixel by pixel, and each blend goes through an image network."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from stages.model.architecture import BLENDS, Architecture
from stages.model.brain import BrainDecoder
from stages.model.codes import Coder, Codes
from stages.model.fusion import KEY_WIDTH, FixedShare, Gate

SIZE, SMALL_SIZE = 224, 56
SMALL_WIDTH = 256
PASSES_AT_ONCE = {"cpu": 16, "mps": 32, "cuda": 128}  # of CLIP, whose gradients take 100 MB a picture
SMALL_PASSES_AT_ONCE = 512


class PixelGallery(NamedTuple):
    pairs: Tensor  # (candidates, 2, 3, size, size) bytes
    keys: Tensor | None  # with attention
    vectors: Tensor | None  # without it


class PixelCoder(Coder):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, pairs: Tensor) -> Codes:
        if self.size != SIZE:
            shrunk = nn.functional.avg_pool2d(pairs.flatten(0, 1).float(), SIZE // self.size)
            pairs = shrunk.round().byte().unflatten(0, (-1, 2))
        return Codes(pairs, *torch.empty(2, len(pairs), 0))


def small_network() -> nn.Module:
    """Trains from nothing in minutes, which makes experiments on the protocol affordable."""
    layers = nn.Sequential()
    for inputs, outputs in ((3, 32), (32, 64), (64, 64)):
        layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.GELU()])
    return layers.extend([nn.Flatten(), nn.Linear(64 * (SMALL_SIZE // 8) ** 2, SMALL_WIDTH)])


class _Keys(nn.Sequential):
    def __init__(self) -> None:
        super().__init__()
        for inputs, outputs, stride, dilation in ((6, 32, 1, 1), (32, 32, 1, 2), (32, 64, 2, 1), (64, KEY_WIDTH, 2, 1)):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
            nn.init.xavier_normal_(convolution.weight)
            self.extend([convolution, nn.InstanceNorm2d(outputs), nn.GELU()])

    def forward(self, pairs: Tensor) -> Tensor:
        """(candidates, positions, width), on a grid a quarter as fine as the pixels."""
        return super().forward(pairs.flatten(1, 2) / 255).flatten(2).mT


class PixelDecoder(BrainDecoder):
    enlarge: Tensor

    def __init__(self, shape: Architecture, network: nn.Module) -> None:
        """`network` takes RGB in 0..1 to vectors of `shape.feature_width`."""
        super().__init__(shape, shape.feature_width)
        size = SMALL_SIZE if shape.image_network == "small" else SIZE
        self.coder, self.network = PixelCoder(size), network.requires_grad_(shape.image_network != "frozen")
        self.gate = Gate(self.embedding_width, _Keys()) if shape.fusion == "attention" else None
        self.share = FixedShare(shape.fusion, (size, size)) if shape.fusion in BLENDS[1:] else None
        # Bilinear enlargement as a matrix, because its own gradient is not repeatable on a GPU.
        enlarge = nn.functional.interpolate(torch.eye(size // 4)[None], size, mode="linear")[0]
        self.register_buffer("enlarge", enlarge, persistent=False)

    def train(self, mode: bool = True) -> "PixelDecoder":
        super().train(mode)
        self.network.train(mode and self.shape.image_network != "frozen")
        return self

    def _in_chunks(self, work: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        """Activations are computed again for the gradient, so that any batch fits in memory."""
        size = SMALL_PASSES_AT_ONCE if self.shape.image_network == "small" else PASSES_AT_ONCE[rows[0].device.type]
        chunks = list(zip(*(part.tensor_split(math.ceil(len(part) / size)) for part in rows), strict=True))
        if len(chunks) == 1 or not torch.is_grad_enabled():
            return torch.cat([work(*chunk) for chunk in chunks])
        return torch.cat([checkpoint(work, *chunk, use_reentrant=False) for chunk in chunks])

    def _seen(self, pairs: Tensor, share: Tensor | float) -> Tensor:
        """The unit vector of each blend, with `share` of the saliency copy."""
        a, b = (pairs / 255).unbind(1)
        blend = (b + share * (a - b)).contiguous(memory_format=torch.channels_last)
        return nn.functional.normalize(self.network(blend).float())

    def attention_maps(self, keys: Tensor, queries: Tensor) -> Tensor:
        """(pairs, 1, size, size), for one query to each candidate."""
        coarse = (keys @ queries[:, :, None]).sigmoid().view(len(keys), 1, len(self.enlarge), -1)
        return self.enlarge.T @ coarse @ self.enlarge

    def gallery(self, codes: Codes) -> PixelGallery:
        if self.gate:
            return PixelGallery(codes.base, self._in_chunks(self.gate.keys, codes.base), None)
        share = self.share() if self.share else float(self.shape.fusion == "saliency")
        return PixelGallery(codes.base, None, self._in_chunks(lambda pairs: self._seen(pairs, share), codes.base))

    def _cosines(
        self, brain: Tensor, embeddings: Tensor, gallery: PixelGallery, paired: bool, pairs: Tensor | None
    ) -> Tensor:
        pictures, keys, vectors = gallery
        if vectors is not None:
            return brain @ vectors.T
        assert self.gate and keys is not None
        queries = self.gate.queries(embeddings)

        def fused(query: Tensor, candidate: Tensor) -> Tensor:
            maps = self.attention_maps(keys.index_select(0, candidate), queries.index_select(0, query))
            return self._seen(pictures[candidate], maps)

        if paired:
            own = torch.arange(len(pictures), device=brain.device)
            return brain @ self._in_chunks(fused, own, own).T
        cosines = brain.new_zeros(len(brain), len(pictures))
        pairs = torch.ones_like(cosines, dtype=torch.bool) if pairs is None else pairs
        query, candidate = pairs.nonzero().T
        return cosines.masked_scatter(
            pairs, (brain.index_select(0, query) * self._in_chunks(fused, query, candidate)).sum(1)
        )
