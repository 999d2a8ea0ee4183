"""Ways to fuse a picture's copies, among them EEG-guided attention (the paper's equations 5 to 7)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

KEY_WIDTH = 64
LEARNED_VECTORS = 4
MAPPED_AT_ONCE = 2048  # candidates, which bounds memory


class Gate(nn.Module):
    """The sigmoid of a query's product with a key says how much of the saliency copy it takes at that place."""

    def __init__(self, brain_width: int, key: nn.Module) -> None:
        super().__init__()
        to_query = nn.Linear(brain_width, KEY_WIDTH, bias=False)
        nn.init.normal_(to_query.weight, std=0.02)
        self.query = nn.Sequential(to_query, nn.LayerNorm(KEY_WIDTH), nn.GELU())
        self.key = key
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def queries(self, embeddings: Tensor) -> Tensor:
        return self.query(embeddings) / self.log_temperature.exp().clamp(0.1, 5)

    def keys(self, pictures: Tensor) -> Tensor:
        """(candidates, places, width). Centring the keys centres every query's scores over the places."""
        keys = self.key(pictures)
        return keys - keys.mean(1, keepdim=True)


class FixedShare(nn.Module):
    """The saliency copy's share whatever the signal: one number, or a mask."""

    def __init__(self, fusion: str, places: tuple[int, int]) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.full(places if fusion == "mask" else (1, 1), 0.5))

    def forward(self) -> Tensor:
        return self.logits.sigmoid()


class BlurBank(nn.Module):
    """VED's mix of blur levels and a few learned vectors, by a softmax for each feature."""

    def __init__(self, views: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(LEARNED_VECTORS, width))
        self.logits = nn.Parameter(torch.rand(views + LEARNED_VECTORS, width))

    def forward(self, views: Tensor) -> Tensor:
        of_views, of_vectors = self.logits.softmax(0).split([views.shape[1], LEARNED_VECTORS])
        mixed = (of_vectors * self.vectors).sum(0)
        for view, weights in zip(views.unbind(1), of_views, strict=True):  # one at a time keeps to the cache
            mixed = torch.addcmul(mixed, view.float(), weights)
        return mixed


class Fusible(NamedTuple):
    """For query q, candidate j is `even[j] + axes @ sum_r((gates[j, r, q] - 1/2) * change[j, r])`.

    Its dot product and its length both expand into small Gram matrices, so those vectors are never built.
    """

    change: Tensor  # (candidates, regions, rank)
    axes: Tensor  # (width, rank), or (regions, width, rank) if each region has its own
    even_squared: Tensor
    twice_with_even: Tensor
    gram: Tensor

    @classmethod
    def of(cls, even: Tensor, change: Tensor, axes: Tensor) -> "Fusible":
        if axes.ndim == 2:
            with_even, gram = change @ (even @ axes)[:, :, None], change @ (axes.T @ axes) @ change.mT
        else:
            with_even = (change * torch.einsum("nw,rwk->nrk", even, axes)).sum(2, keepdim=True)
            mapped = (torch.einsum("nrk,rwk->nrw", block, axes).contiguous() for block in change.split(MAPPED_AT_ONCE))
            gram = torch.cat([block @ block.mT for block in mapped])
        return cls(change, axes, even.square().sum(1, keepdim=True), 2 * with_even, gram)

    def scores(self, brain: Tensor, even: Tensor, gates: Tensor) -> Tensor:
        """Each brain vector's dot product with each fused unit vector. One column of gates serves all queries."""
        lean = gates - 0.5  # (candidates, regions, queries)
        along = (brain @ self.axes).mT
        gained = self.change @ along if along.ndim == 2 else (self.change.transpose(0, 1) @ along).transpose(0, 1)
        dots = even @ brain.T + (lean * gained).sum(1)
        squared = self.even_squared + (lean * torch.baddbmm(self.twice_with_even, self.gram, lean)).sum(1)
        # Flattening straightens the transposed gradient, which would slow every product above.
        return (dots * squared.clamp(min=1e-12).rsqrt()).flatten().view_as(dots).T
