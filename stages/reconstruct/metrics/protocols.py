"""The metrics, and the two published ways of measuring them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    title: str
    kind: Literal["likeness", "two-way", "distance"]
    network: str = ""

    @property
    def bounds(self) -> tuple[float, float]:
        return {"likeness": (-1.0, 1.0), "two-way": (0.0, 1.0), "distance": (0.0, 2.0)}[self.kind]

    @property
    def higher_is_better(self) -> bool:
        return self.kind != "distance"


EIGHT = {
    "pixcorr": Metric("PixCorr", "likeness"),
    "ssim": Metric("SSIM", "likeness"),
    "alexnet2": Metric("AlexNet(2)", "two-way", "alexnet"),
    "alexnet5": Metric("AlexNet(5)", "two-way", "alexnet"),
    "inception": Metric("Inception", "two-way", "inception"),
    "clip": Metric("CLIP", "two-way", "clip"),
    "effnet": Metric("EffNet-B", "distance", "effnet"),
    "swav": Metric("SwAV", "distance", "swav"),
}
# These two are taken at the seen pictures' own size, and so are the same under every protocol.
METRICS = EIGHT | {
    "pixel_correlation": Metric("pixel correlation", "likeness"),
    "pixel_two_way": Metric("pixel two-way", "two-way"),
}

PIXEL_SIZE = 425
MINDEYE, BRAIN_DIFFUSER = "mindeye", "brain-diffuser"
NETWORK_SIZES = {
    MINDEYE: {"alexnet": 256, "inception": 342, "clip": 224, "effnet": 255, "swav": 224},
    BRAIN_DIFFUSER: dict.fromkeys(("alexnet", "inception", "clip", "effnet", "swav"), 224),
}
