"""Makes a backbone ready to run, on its device and in its number format."""

import logging

from stages.features.backbones import CLIP_RN50, Backbone
from stages.features.library import LibraryNetwork
from stages.features.regions import Network
from stages.features.resnet import TunedResNet
from stages.features.settings import FeatureSettings
from stages.features.trainable import trainable_clip
from stages.features.views import Views
from stages.hardware import has_native_bfloat16, pick_device

log = logging.getLogger("caia")


def load_backbone(backbone: Backbone, settings: FeatureSettings, views: Views, device_name: str) -> Network:
    device = pick_device(device_name)
    may_round = settings.precision == "auto" and has_native_bfloat16(device)
    weights = settings.weights or backbone.published.download()
    network: Network
    if backbone.name == CLIP_RN50:
        network = TunedResNet(trainable_clip(weights), settings.layer, may_round).to(device)
    else:
        network = LibraryNetwork(backbone, weights, settings.layer).to(device)
        if may_round:
            network.round_if_accurate(views.sample(), settings.grid)
    log.info("running %s to %s in %s on %s", backbone.name, settings.layer[-1], network.precision, device)
    return network
