"""Writes the features artifact."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.features.artifact import TAUGHT
from stages.features.backbones import Backbone
from stages.features.filtering import among, filtered
from stages.features.layers import COLOUR, widths_of
from stages.features.loading import load_backbone
from stages.features.regions import extract
from stages.features.settings import GAINS_SIZE, FeatureSettings
from stages.features.views import from_files, stored_pairs
from stages.workspace.arrays import Layout, open_array, read_array, write_arrays
from stages.workspace.artifact import Artifact, Job
from stages.workspace.rows import IDS, fill_rows, only_copies


def build_features(
    job: Job,
    settings: FeatureSettings,
    backbone: Backbone,
    weights_digest: str,
    files: Mapping[str, str],
    fit: str,
    rows: slice,
    device_name: str,
) -> dict[str, Any]:
    saliency = job.inputs.get("saliency")
    views = stored_pairs(saliency) if saliency else from_files(settings.views, files, fit, backbone.size)
    views = filtered(views, settings.gains, settings.gains_size or GAINS_SIZE) if settings.gains else views
    ids, recipe = views.ids[rows], settings.in_key() | views.recipe | {"weights": weights_digest}
    # Shards may come from other hardware. If they hold every row, their precision stands and nothing need run.
    asked_alike = job.siblings(lambda manifest: manifest.settings.items() >= settings.in_key().items())
    formats = sorted({sibling.info["precision"] for sibling in asked_alike})
    held = (name for name in formats if only_copies(job, ids, recipe | {"precision": name}))
    precision, device = next(held, None), "none"
    if precision is None:
        network = load_backbone(backbone, settings, views, device_name)
        precision, device = network.precision, network.scaling.device.type

    def compute(pictures: Sequence[str]) -> dict[str, np.ndarray]:
        arguments = network, views.read(pictures), settings.grid, COLOUR in settings.layer
        features = network_thread.submit(extract, *arguments).result()
        if not np.isfinite(features).all():
            raise CaiaError(
                f"{settings.weights or backbone.name} gives features that are not finite in 16 bits. "
                "Use other weights or another --layer."
            )
        return {"features": features}

    widths = [widths_of(backbone)[name] for name in settings.layer]
    layout = Layout((views.count, settings.grid**2, sum(widths)), "f2")
    # One thread feeds the network while two others decode its next block and store its last.
    with ThreadPoolExecutor(1) as network_thread:
        info = fill_rows(job, ids, {"features": layout}, compute, recipe | {"precision": precision}, threads=2)
    return info | {"precision": precision, "device": device, "layer_widths": widths}


def mark_taught(job: Job, prepared: Artifact, files: Mapping[str, str]) -> dict[str, Any]:
    """Note the pictures that gains were learned from, so that no model is tested on them."""
    paths = [files[digest] for digest in read_array(job.out, IDS).tolist()]
    write_arrays(job.out, **{TAUGHT: among(paths, open_array(prepared.path, "train_small"))})
    return {name: prepared.info[name] for name in ("dataset", "layout", "subject", "simulated")}
