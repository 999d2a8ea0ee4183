"""Multivariate noise normalisation (MVNN) from per-trial Ledoit-Wolf covariances."""

import numpy as np

ROUNDING = 2e-6  # of a channel's offset; what float32 arithmetic makes of a constant


def shrunk_covariances(epochs: np.ndarray) -> np.ndarray:
    """One channel covariance per trial of (trials, channels, times), with time points as observations.

    Channels are standardised, shrunk by Ledoit and Wolf's (2004) rule, and scaled back.
    """
    _, channels, samples = epochs.shape
    offsets = epochs.mean(axis=2)
    scores = epochs - offsets[:, :, None]
    spread = np.sqrt(np.einsum("nct,nct->nc", scores, scores) / samples)
    spread[spread < ROUNDING * np.abs(offsets)] = 0
    scores /= np.where(spread > 0, spread, np.inf)[:, :, None]
    correlation = scores @ scores.transpose(0, 2, 1) / samples

    level = np.einsum("ncc->n", correlation, dtype=np.float64) / channels
    norm = np.square(correlation).sum(axis=(1, 2), dtype=np.float64)
    fourth_moment = np.square(np.einsum("nct,nct->nt", scores, scores), dtype=np.float64).mean(axis=1)
    sampling_error = (fourth_moment - norm) / samples
    distance_to_target = norm - channels * level**2
    shrinkage = np.clip(sampling_error / np.maximum(distance_to_target, 1e-12), 0, 1)

    correlation *= (1 - shrinkage)[:, None, None]
    np.einsum("ncc->nc", correlation)[...] += (shrinkage * level)[:, None]
    correlation *= spread[:, :, None] * spread[:, None, :]
    return correlation


def whitener(covariance: np.ndarray) -> np.ndarray:
    """The covariance to the power -1/2. A channel that is flat throughout stays zero."""
    variances, directions = np.linalg.eigh(covariance.astype(np.float64))
    alive = variances > variances[-1] * 1e-12
    return (directions[:, alive] / np.sqrt(variances[alive])) @ directions[:, alive].T
