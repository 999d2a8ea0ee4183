from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from stages.features.backbones import BACKBONES
from stages.settings import Settings, one_of

LAYERS = ("stage1", "stage2", "stage3", "stage4", "final")
LAYER_ALIASES = {f"{prefix}{number}": f"stage{number}" for number in "1234" for prefix in ("", "layer")}


class FeatureSettings(Settings):
    backbone: Annotated[str, one_of(BACKBONES, rn50="RN50-quickgelu")] = Field(
        "RN50-quickgelu", description="The frozen OpenCLIP image network."
    )
    layer: Annotated[str, one_of(LAYERS, **LAYER_ALIASES)] = Field(
        "stage3", description="Layer to keep: stage1 to stage4, or the final embedding."
    )
    views: Annotated[str, one_of(["pair", "original", "uncertainty", "bank"])] = Field(
        "pair",
        description="Copies of each picture: the blur 'pair', the 'original', UBP's 'uncertainty' or the 'bank'.",
    )
    grid: int = Field(4, ge=1, le=7, description="Pool the layer to this many regions a side.")
    precision: Annotated[str, one_of(["auto", "float32"])] = Field(
        "auto", description="'auto' uses bfloat16 up to stage3 where the processor has it; 'float32' never does."
    )
    weights: Path | None = Field(
        None, description="A local OpenCLIP weights file (.safetensors or .bin), instead of the download."
    )

    def in_key(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"weights"})
