"""A filter that scales rings of spatial frequency."""

import torch
from torch import Tensor

MEAN = -1  # the band of a picture's mean colour, which always passes


def band_of(height: int, width: int, n_bands: int) -> Tensor:
    """The band of each unshifted FFT bin, (height, width).

    The rings are equally wide, up to half a cycle a pixel. Each holds its upper edge, and the last one the corners.
    """
    down, across = (torch.fft.fftfreq(size, dtype=torch.float64) for size in (height, width))
    rings = 2 * n_bands * torch.hypot(down[:, None], across)
    return (rings.round(decimals=9).ceil().long() - 1).clamp(MEAN, n_bands - 1)


def band_edges(height: int, width: int, n_bands: int) -> list[float]:
    """The n_bands + 1 edges, in cycles across the picture's shorter side."""
    return [min(height, width) / 2 * edge / n_bands for edge in range(n_bands + 1)]


def filter_bands(images: Tensor, gains: Tensor, band_of: Tensor) -> Tensor:
    """Scale each band. The result is not clipped, so gradients survive.

    images: (..., height, width), floating point; the result has the same shape.
    gains: (n_bands,), 0 blocks a band and 1 passes it.
    """
    lost = torch.cat([1 - gains, gains.new_zeros(1)])[band_of[:, : images.shape[-1] // 2 + 1]]
    # Subtracting what is lost makes gains of 1 return the very same numbers.
    return images - torch.fft.irfft2(torch.fft.rfft2(images) * lost.to(images), images.shape[-2:])
