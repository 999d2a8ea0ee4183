"""Writes a bands artifact."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stages.bands.plot import PLOT, plot_bands
from stages.bands.probe import information, probe_targets
from stages.bands.response import measure, unresolved_from
from stages.bands.rivals import gallery_blocks
from stages.errors import CaiaError
from stages.features.artifact import picture_rows
from stages.model.wavelets import BANDS
from stages.parallel import tracked
from stages.train.artifact import load_decoder
from stages.train.data import split_for_validation, training_epochs
from stages.train.settings import TESTED_ON
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job


def build_bands(job: Job, model_inputs: Mapping[str, Artifact]) -> dict[str, Any]:
    model = job.inputs["model"]
    decoder, shape = load_decoder(model), model.info["architecture"]
    if decoder.bands is None:
        raise CaiaError(f"Model {model.key} has no bands, from its preset or --no-bands. Train one with bands.")
    features = picture_rows(model_inputs)
    # Also for a model of many subjects, since everyone's trials would say the same of each.
    own, channels = [model_inputs[TESTED_ON]], model.info["channels"]
    data = split_for_validation(training_epochs(own, own, features, channels), features, channels, shape["rate"])
    targets = probe_targets(decoder.coder, features, data.feature_rows)
    blocks, cautions = gallery_blocks(model, model_inputs, features, data)

    taps, resolution = decoder.bands.taps(), shape["rate"] / shape["samples"]
    responses = [measure(band.numpy(), shape["rate"]) for band in taps]
    neighbours = unresolved_from([response.peak_hz for response in responses], resolution)
    bands = [
        {
            "name": name,
            "weight": decoder.bands.weights()[band].item(),
            "scale": decoder.bands.scales()[band].item(),
            "peak_hz": responses[band].peak_hz,
            "low_hz": responses[band].low_hz,
            "high_hz": responses[band].high_hz,
            **information(taps[band], data, targets, blocks),
            "resolved": not neighbours[band],
            "unresolved_from": neighbours[band],
        }
        for band, name in tracked("probing bands", enumerate(BANDS), len(BANDS), "band")
    ]
    gains = np.stack([response.gain for response in responses]).astype(np.float32)
    write_arrays(job.out, band=list(BANDS), taps=taps.numpy(), frequency=responses[0].frequencies, gain=gains)
    info = {
        "run": model.key,
        **{name: model.info[name] for name in ("subject", "split", "simulated")},
        "wavelet": shape["wavelet"],
        "sfreq": shape["rate"],
        "resolution_hz": resolution,
        "information_chance": 0.5,
        "validation_trials": sum(len(gallery) for gallery in data.galleries),
        "cautions": cautions,
        "bands": bands,
    }
    plot_bands(job.out / PLOT, info, responses[0].frequencies, gains)
    return info
