"""Learns the filter's gains through the frozen encoder.

For given gains ridge has a closed form, so each step of the gains comes with the regressor that is best for them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from stages.model.fourier import band_edges, band_of, filter_bands
from stages.parallel import progress
from stages.reconstruct.artifact import latent_targets
from stages.reconstruct.coders import Coder, open_coder
from stages.reconstruct.prepare.artifact import open_pictures, read_digests, read_responses
from stages.reconstruct.ridge import Regression, Targets
from stages.reconstruct.settings import EncodeSettings, FitSettings
from stages.workspace.arrays import read_rows, write_arrays
from stages.workspace.artifact import Job
from stages.workspace.checksums import keep_json, kept_json
from stages.workspace.resuming import SCRATCH

Loss = Callable[[np.ndarray], tuple[float, list[float]]]  # with its gradient


def _loss(job: Job, coder: Coder, images: Tensor, rows: np.ndarray, settings: FitSettings) -> Loss:
    """The squared error of held-out predictions, over the unfiltered latents' variance."""
    prepared, every = job.inputs["prepared"], latent_targets(job.inputs)["unfiltered"]
    digests, unfiltered = read_digests(prepared, "train")[rows], read_rows(every.array, every.items[rows])
    regression = Regression(read_responses(prepared, "train")[rows], digests)
    alpha = settings.alpha or regression.fit(Targets(unfiltered)).alpha
    held_out = regression.solver(alpha).held_out_weights(np.arange(len(rows)))
    centring, yardstick = np.eye(len(rows)) - 1 / len(rows), torch.from_numpy(unfiltered - unfiltered.mean(0))
    is_poster, total = settings.loss == "poster", float(yardstick.square().sum()) or 1
    to_errors = torch.from_numpy(held_out @ centring - is_poster * centring).float()
    bands, batches = band_of(*coder.size, settings.bands), torch.arange(len(rows)).split(coder.batch)

    def loss(values: np.ndarray) -> tuple[float, list[float]]:
        gains = torch.tensor(values, dtype=torch.float32, requires_grad=True)

        def encode(batch: Tensor) -> Tensor:
            return coder.encode(filter_bands(images[batch], gains, bands), digests[batch.numpy()].tolist())

        with torch.no_grad():
            errors = to_errors @ torch.cat([encode(batch) for batch in batches]) - (0 if is_poster else yardstick)
        slopes = 2 / total * to_errors.T @ errors
        for batch in batches:  # a second pass, so that only one batch's graph is ever kept
            encode(batch).backward(slopes[batch])
        assert gains.grad is not None
        return float(errors.square().sum(1).double().sum()) / total, gains.grad.tolist()

    return loss


def _descend(loss: Loss, units: np.ndarray, steps: int, notes: Path) -> tuple[np.ndarray, list[float]]:
    """From gains of 1, within 0..1. A rerun after a kill retraces its steps from the notes."""
    known: dict[str, Any] = kept_json(notes) or {}

    def recalled(point: np.ndarray) -> tuple[float, np.ndarray]:
        if (name := str(point.tolist())) not in known:
            known[name] = loss(point / units)
            keep_json(notes, known)
            bar.update()
        return known[name][0], np.array(known[name][1]) / units

    def relative(point: np.ndarray) -> tuple[float, np.ndarray]:
        """To the start, because the gains may move only a sliver of a loss that is mostly noise."""
        (first, slopes), (value, gradient) = recalled(units), recalled(point)
        steepest = np.abs(slopes).max() or 1
        return (value - first) / steepest, gradient / steepest

    with progress("learning gains", steps, "pass", len(known)) as bar:
        limits = {"maxfun": steps - 1, "maxls": 5, "ftol": 1e-7, "gtol": 1e-5}
        best = minimize(relative, units, jac=True, method="L-BFGS-B", bounds=[(0, u) for u in units], options=limits)
    return (best.x / units).clip(0, 1), [value for value, _ in known.values()]


def _shares(images: Tensor, bands: Tensor, count: int) -> np.ndarray:
    """Each band's share of the variance between pictures. The rest is in their mean colours."""
    mean = images.mean(0)
    power = torch.stack([torch.fft.fft2(part - mean).abs().square().sum((0, 1)) for part in images.split(64)]).sum(0)
    return np.array([float(power[bands == band].sum() / power.sum().clamp(min=1e-30)) for band in range(count)])


def build_filter(job: Job, encode: EncodeSettings, device: str, settings: FitSettings) -> dict[str, Any]:
    pictures, coder = open_pictures(job.inputs["prepared"], "train"), open_coder(job.inputs, encode, device)
    rows = np.sort(np.random.default_rng(0).permutation(pictures.shape[0])[: settings.filter_rows])
    images, bands = coder.images(read_rows(pictures, rows)), band_of(*coder.size, settings.bands)
    shares, gains, history = _shares(images, bands, settings.bands), np.array(settings.gains), list[float]()
    if not settings.gains:
        # A linear model's loss curves with each band's power, and these differ a thousandfold.
        units = np.sqrt(shares + 1e-6) if encode.model == "pca" else np.ones(settings.bands)
        loss = _loss(job, coder, images, rows, settings)
        gains, history = _descend(loss, units, settings.filter_steps, job.out / SCRATCH / "losses.json")
        filled = np.unique(bands[bands >= 0])  # a ring too narrow to hold a frequency shows its neighbours' gain
        gains = np.interp(np.arange(settings.bands), filled, gains[filled])
    write_arrays(job.out, gains=gains)
    return {
        "bands": settings.bands,
        "loss": settings.loss,
        "learned": not settings.gains,
        "gains": gains.tolist(),
        "band_edges": band_edges(*coder.size, settings.bands),
        "band_shares": shares.tolist(),
        "filter_rows": len(rows),
        "losses": history,
    }
