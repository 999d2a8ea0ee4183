"""EEG-guided attention over the blur pair (the paper's equations 5 to 7), on cached features."""

import torch
from torch import Tensor, nn

from stages.model.codes import LOOK_WIDTH, Codes

KEY_WIDTH = 64


class Gate(nn.Module):
    """How much of the saliency copy each query takes, in each region of each candidate."""

    def __init__(self, brain_width: int, rank: int) -> None:
        super().__init__()
        to_query = nn.Linear(brain_width, KEY_WIDTH, bias=False)
        nn.init.normal_(to_query.weight, std=0.02)
        self.query = nn.Sequential(to_query, nn.LayerNorm(KEY_WIDTH), nn.GELU())
        self.key = nn.Sequential(
            nn.Linear(LOOK_WIDTH + rank, KEY_WIDTH, bias=False),
            nn.LayerNorm(KEY_WIDTH, elementwise_affine=False),
            nn.GELU(),
        )
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, embeddings: Tensor, codes: Codes) -> Tensor:
        """(candidates, regions, queries) in 0..1."""
        keys = self.key(torch.cat([codes.look, codes.change], dim=2))
        queries = self.query(embeddings) / self.log_temperature.exp().clamp(0.1, 5)
        # Centring the keys centres every query's scores over the regions.
        return ((keys - keys.mean(1, keepdim=True)) @ queries.T).sigmoid()


def fused_scores(brain: Tensor, even: Tensor, change: Tensor, mapped_axes: Tensor, gates: Tensor) -> Tensor:
    """Each brain vector's dot product with each candidate's fused unit vector, (queries, candidates).

    For query q, candidate j is `even[j] + mapped_axes @ mean_r((gates[j, r, q] - 1/2) * change[j, r])`.
    Dot product and length both expand into small Gram matrices, so those vectors are never built.
    """
    axes = mapped_axes / change.shape[1]  # (width, rank)
    lean = gates - 0.5  # (candidates, regions, queries)
    dots = even @ brain.T + (lean * (change @ (brain @ axes).T)).sum(1)
    with_even = change @ (even @ axes)[:, :, None]
    gram = change @ (axes.T @ axes) @ change.mT
    squared = even.square().sum(1, keepdim=True) + (lean * torch.baddbmm(2 * with_even, gram, lean)).sum(1)
    return (dots * squared.clamp(min=1e-12).rsqrt()).T
