"""All that it takes to build a decoder anew. The training settings of the same names say what each part means."""

from collections.abc import Sequence
from dataclasses import dataclass

BLENDS = ("attention", "linear", "mask")  # the fusions that mix the two blurred copies
LINEAR = "linear"  # in place of an encoder: the closed form
BRAINDECODE = "braindecode:"
# Each is MODULE:NAME in this package, called with an architecture and a width. Names keep torch out of the settings.
ENCODERS = {
    "mlp": "encoders:mlp",
    "tsconv": "encoders:tsconv",
    "atm": "encoders:atm",
    "ved": "encoders:ved",
    "ved-meg": "encoders:ved_meg",
    "ridge": "encoders:ridge",
}


@dataclass(frozen=True)
class Architecture:
    channels: int
    samples: int
    rate: float
    feature_width: int
    feature_regions: int = 16
    views: int = 2
    people: int = 0  # those with a layer of their own
    bands: bool = True
    wavelet: str = "morlet"
    static_filter: str | None = None
    encoder: str = "mlp"
    dropout: float = 0.3
    blend: str = "features"
    image_network: str = "fine-tuned"
    fusion: str = "attention"
    regions: str = "mean"
    picture_map: str = "linear"
    rank: int = 128
    width: int = 512
    logit_scale: float | None = None
    regularise: bool = False
    layer_widths: Sequence[int] = ()  # they add up to `feature_width`
    sharp: bool = False  # whether the sharp picture follows the `views`
    components: int = 0  # of a picture's code, for weighted regions and the closed form
