"""Pictures through U2Net, prepared as its authors prepare them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from stages.errors import CaiaError
from stages.hardware import has_native_bfloat16, pick_device
from stages.saliency.backends import U2NET, min_max_scaled
from stages.saliency.network import U2Net
from stages.weights.loading import load_network

INPUT_SIZE = 320
MEAN, SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's


def network_input(picture: np.ndarray) -> np.ndarray:
    pixels = np.asarray(Image.fromarray(picture).resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.LANCZOS), np.float32)
    return (pixels / max(pixels.max(), 1) - MEAN) / SPREAD


def finished_map(probability: np.ndarray, picture: np.ndarray) -> np.ndarray:
    if (picture == picture[0, 0]).all():  # the network would outline its own zero padding
        return np.zeros(picture.shape[:2], np.float32)
    height, width, _ = picture.shape
    return min_max_scaled(np.asarray(Image.fromarray(probability).resize((width, height), Image.Resampling.BILINEAR)))


class U2NetDetector:
    def __init__(self, weights: Path | None, device_name: str) -> None:
        self.device = pick_device(device_name)
        self.precision = "bfloat16" if has_native_bfloat16(self.device) else "float32"
        self._weights = weights or U2NET.download()
        network = load_network(self._weights, U2NET, U2Net.suiting)
        self._network = network.tuned(getattr(torch, self.precision)).to(self.device)
        # One picture's activations already fill a processor's cache, and more are slower.
        self._batch_size = 1 if self.device.type == "cpu" else 8

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        inputs = [network_input(picture) for picture in pictures]
        # Full batches only: another shape may get other kernels, which round differently.
        inputs += inputs[-1:] * (-len(inputs) % self._batch_size)
        batches = torch.from_numpy(np.stack(inputs)).permute(0, 3, 1, 2).split(self._batch_size)
        logits = torch.cat([self._network(batch.to(self.device)) for batch in batches])[: len(pictures), 0]
        if not logits.isfinite().all():
            raise CaiaError(f"{self._weights} gives maps that are not finite. Use the published weights.")
        return list(map(finished_map, logits.sigmoid().cpu().numpy(), pictures))
