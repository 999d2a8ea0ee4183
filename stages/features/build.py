"""Writes the features artifact."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from stages.errors import CaiaError
from stages.features.backbones import BACKBONES
from stages.features.resnet import RegionFeatures
from stages.features.settings import FeatureSettings
from stages.features.trainable import trainable_clip
from stages.hardware import has_native_bfloat16, pick_device
from stages.workspace.arrays import Layout, open_array, read_rows, row_numbers
from stages.workspace.artifact import Job
from stages.workspace.rows import IDS, fill_rows

log = logging.getLogger("caia")


# In bfloat16 these drift to a cosine of 0.99 from float32 on photographs; earlier layers keep 0.9999.
FLOAT32_LAYERS = ("stage4", "final")


def _batch_size(device: torch.device) -> int:
    """Small batches keep a processor's activations in its cache; an accelerator wants many."""
    return 2 * max(2, torch.get_num_threads()) if device.type == "cpu" else 64


def extract(network: RegionFeatures, pictures: np.ndarray, device: torch.device) -> np.ndarray:
    batches = torch.from_numpy(pictures).split(_batch_size(device))
    return torch.cat([network(batch.to(device)) for batch in batches]).half().cpu().numpy()


def build_features(job: Job, settings: FeatureSettings, weights_digest: str, device_name: str) -> dict[str, Any]:
    saliency = job.inputs["saliency"]
    device = pick_device(device_name)
    may_round = settings.precision == "auto" and settings.layer not in FLOAT32_LAYERS
    precision = "bfloat16" if may_round and has_native_bfloat16(device) else "float32"
    log.info("running %s to %s in %s on %s", settings.backbone, settings.layer, precision, device)
    weights = settings.weights or BACKBONES[settings.backbone].download()
    tower = trainable_clip(weights)
    network = RegionFeatures(tower, settings.layer, settings.grid, getattr(torch, precision)).to(device)
    row_of, pairs = row_numbers(saliency.path, IDS), open_array(saliency.path, "pair")

    def compute(pictures: Sequence[str]) -> dict[str, np.ndarray]:
        copies = read_rows(pairs, [row_of[picture] for picture in pictures])
        features = network_thread.submit(extract, network, copies.reshape(-1, *copies.shape[2:]), device).result()
        if not np.isfinite(features).all():
            raise CaiaError(f"{weights} gives features that are not finite. Use the published weights.")
        return {"features": features.reshape(len(pictures), 2, *network.shape)}

    recipe = settings.in_key() | {
        "precision": precision,
        "weights": weights_digest,
        "saliency": saliency.info["recipe"],
        "saliency_version": saliency.manifest.stage_version,
    }
    # One thread feeds the network while two others decode its next block and store its last.
    with ThreadPoolExecutor(1) as network_thread:
        layouts = {"features": Layout((2, *network.shape), "f2")}
        info = fill_rows(job, list(row_of), layouts, compute, recipe, threads=2)
    return info | {"precision": precision, "device": device.type}
