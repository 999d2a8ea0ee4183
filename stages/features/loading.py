"""Makes a backbone ready to run, on its device and in its number format."""

import logging

from stages.features.backbones import Backbone
from stages.features.regions import Network
from stages.features.resnet import TunedResNet
from stages.features.settings import FeatureSettings
from stages.features.trainable import trainable_clip
from stages.hardware import has_native_bfloat16, pick_device

log = logging.getLogger("caia")


def load_backbone(backbone: Backbone, settings: FeatureSettings, device_name: str) -> Network:
    device = pick_device(device_name)
    may_round = settings.precision == "auto" and has_native_bfloat16(device)
    weights = settings.weights or backbone.published.download()
    network = TunedResNet(trainable_clip(weights), settings.layer, may_round).to(device)
    log.info("running %s to %s in %s on %s", backbone.name, settings.layer[-1], network.precision, device)
    return network
