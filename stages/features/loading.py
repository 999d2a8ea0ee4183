"""Makes a backbone ready to run, on its device and in its number format."""

import logging

from stages.features.backbones import CLIP_RN50, Backbone
from stages.features.library import LibraryNetwork
from stages.features.quantised import has_int8_kernels
from stages.features.regions import Network
from stages.features.resnet import TunedResNet
from stages.features.settings import FeatureSettings
from stages.features.trainable import trainable_clip
from stages.features.views import Views
from stages.hardware import has_native_bfloat16, pick_device

log = logging.getLogger("caia")


def load_backbone(backbone: Backbone, settings: FeatureSettings, views: Views, device_name: str) -> Network:
    device = pick_device(device_name)
    may_round = settings.precision != "float32" and has_native_bfloat16(device)
    weights = settings.weights or backbone.published.download()
    network: Network
    if backbone.name == CLIP_RN50:
        # A model that was trained with int8 must still run where its kernels are missing.
        in_bytes = settings.precision == "int8" and has_int8_kernels(device)
        precision = "int8" if in_bytes else "bfloat16" if may_round else "float32"
        size = settings.size or backbone.size
        network = TunedResNet(trainable_clip(weights), settings.network_layers, precision, size, views.sharpness)
        network.to(device)
    else:
        network = LibraryNetwork(backbone, weights, settings.network_layers).to(device)
        if may_round:
            network.round_if_accurate(views.sample(), settings.grid)
    log.info("running %s to %s in %s on %s", backbone.name, settings.layer[-1], network.precision, device)
    return network
