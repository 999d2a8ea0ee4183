from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from stages.settings import Settings, names, one_of

VERSATILE, IP_ADAPTER = "versatile", "ip-adapter"


class RefineSettings(Settings):
    FORMAT_1 = names("generator weights adapter steps strength guidance text_mix image_alpha text_alpha seed")

    generator: Annotated[str, one_of([VERSATILE, IP_ADAPTER], **{"versatile-diffusion": VERSATILE})] = Field(
        VERSATILE, description="'versatile' is Versatile Diffusion; 'ip-adapter' is Stable Diffusion 1.5 with one."
    )
    weights: Path | None = Field(None, description="A folder with the diffusers pipeline, instead of the hub's.")
    adapter: Path | None = Field(None, description="A folder laid out like h94/IP-Adapter, instead of the hub's.")
    steps: int = Field(50, ge=1, le=999, description="DDIM steps from pure noise to a picture.")
    strength: float = Field(0.75, gt=0, le=1, description="The share of those steps that the first picture goes back.")
    guidance: float = Field(7.5, ge=1, le=50, description="How strongly the predicted features steer, from 1 up.")
    text_mix: float = Field(0.4, ge=0, le=1, description="The caption's share of the steering, if there are captions.")
    image_alpha: float | None = Field(
        None, gt=0, description="Ridge's penalty. By default chosen on training pictures."
    )
    text_alpha: float | None = Field(None, gt=0, description="The same for the captions' features.")
    seed: int = Field(0, ge=0, description="Fixes each picture's noise.")

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if int(self.steps * self.strength) < 1:
            raise ValueError(f"strength {self.strength:g} of {self.steps} steps leaves none. Raise either")
        if self.adapter and self.generator != IP_ADAPTER:
            raise ValueError(f"adapter is only used with --generator {IP_ADAPTER}")
        return self
