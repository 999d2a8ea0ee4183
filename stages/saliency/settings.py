from typing import Annotated

from pydantic import Field

from stages.saliency.backends import BACKENDS
from stages.settings import Settings, one_of


class SaliencySettings(Settings):
    backend: Annotated[str, one_of(BACKENDS)] = Field(
        "fine-grained", description=f"Saliency detector: {' or '.join(BACKENDS)}."
    )
    w0: float = Field(0.5, ge=0, le=1, description="Blur strength: no pixel stays more than 1 - w0 sharp.")
    g: float = Field(3.0, ge=0, description="How fast the centre copy blurs with distance from the middle.")
