"""Runs a metric's network up to the layers that it compares."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models

from stages.errors import CaiaError
from stages.hardware import pick_device
from stages.reconstruct.metrics.networks import Weights
from stages.weights.loading import load_with
from stages.weights.published import Published

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPENAI = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
ALEXNET_LAYERS = {"alexnet2": slice(0, 5), "alexnet5": slice(5, 12)}


def _headless(network: str) -> nn.Module:
    if network == "alexnet":
        model = models.alexnet()
    elif network == "inception":  # torchvision rescales the input whenever it loads these weights
        model = models.inception_v3(aux_logits=False, transform_input=True, init_weights=False)
    else:
        model = models.efficientnet_b1() if network == "effnet" else models.resnet50()
    model.fc = model.classifier = nn.Identity()
    return model


def _build(network: str, state: Mapping[str, Tensor]) -> nn.Module:
    state = {name.removeprefix("module."): value for name, value in state.items()}
    if network == "clip":
        from stages.features.clip_models import ClipModel

        return ClipModel("ViT-L-14/openai").build(state)
    if network == "swav" and "fc.weight" in state:  # no checksum is published, but SwAV has no classifier
        raise ValueError
    with torch.device("meta"):
        model = _headless(network)
    model.load_state_dict({name: state[name] for name in model.state_dict()}, assign=True)
    return model


class Tower:
    def __init__(self, network: str, weights: Weights, path: Path, device: str) -> None:
        self._network, self._device = network, pick_device(device)
        wrong = CaiaError(
            f"{path} is not the published {network} file, and other weights would give another metric. "
            "Delete it, and run 'caia reconstruct eval --download'."
        )
        if not weights.is_in(path):
            raise wrong
        unnamed = Published(network, "reconstruct eval", "", "", "", "")
        try:
            model = load_with(path, unnamed, partial(_build, network), "visual." if network == "clip" else "")
        except CaiaError:
            raise wrong from None
        self._model = model.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._mean, self._spread = torch.tensor(OPENAI if network == "clip" else IMAGENET, device=self._device)

    @torch.inference_mode()
    def __call__(self, pictures: np.ndarray) -> dict[str, np.ndarray]:
        """Flat features by metric, of (batch, size, size, 3) floats in 0..1."""
        values = ((torch.from_numpy(pictures).to(self._device) - self._mean) / self._spread).permute(0, 3, 1, 2)
        layers = {self._network: self._model}
        if self._network == "alexnet":
            layers = {metric: self._model.features[part] for metric, part in ALEXNET_LAYERS.items()}
        found = {}
        for metric, layer in layers.items():
            values = layer(values)
            found[metric] = values.flatten(1).cpu().numpy()
        return found
