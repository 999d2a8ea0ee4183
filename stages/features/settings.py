from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stages.errors import CaiaError
from stages.features.backbones import CLIP_RN50, Backbone, backbone_name
from stages.features.layers import COLOUR, FINAL, layers_of
from stages.settings import Settings, names, one_of, words

# The blur kernels of each set of views that is made straight from the picture files. 1 is no blur.
KERNELS = {"original": (1,), "uncertainty": (45, 51), "bank": (1, *range(3, 64, 6))}
GAINS_SIZE = 64  # as in reconstruction
SHARP_SIZE = 112  # a second scale beside the blur pair's, at a quarter of the cost


def _takes_shortcuts(backbone: Backbone, layers: tuple[str, ...]) -> bool:
    return backbone.name == CLIP_RN50 and layers[-1] not in ("stage4", FINAL)


class FeatureSettings(Settings):
    FORMAT_1 = names("backbone layer views grid precision size weights gains gains_size gains_from")

    backbone: Annotated[str, BeforeValidator(backbone_name)] = Field(
        CLIP_RN50, description="The frozen image network: RN50, any OpenCLIP MODEL/TAG, or timm:NAME."
    )
    layer: Annotated[tuple[str, ...], BeforeValidator(lambda names: [name.lower() for name in words(names)])] = Field(
        ("depths",),
        min_length=1,
        description="Layers to keep: 'depths' (colour and three layers), 'middle', 'several', the 'final' embedding, "
        "'colour', or any such as stage2 or block6.",
    )
    views: Annotated[str, one_of(["pair", *KERNELS])] = Field(
        "pair",
        description="Copies of each picture: the blur 'pair', the 'original', UBP's 'uncertainty' or the 'bank'.",
    )
    grid: int = Field(4, ge=1, le=7, description="Pool each layer to this many regions a side.")
    precision: Annotated[str, one_of(["auto", "float32", "int8"])] = Field(
        "auto",
        description="'auto' uses bfloat16 where it is fast and accurate; 'float32' never does; "
        "'int8' is faster on x86 processors, and less exact.",
    )
    size: int | None = Field(
        None,
        ge=64,
        le=224,
        multiple_of=16,
        description="Shrink each view to this many pixels a side: faster, but other features than at the usual 224.",
    )
    weights: Path | None = Field(
        None, description="A local weights file (.safetensors or .bin), instead of the download."
    )
    gains: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], BeforeValidator(words)] = Field(
        (),
        max_length=256,
        description="Filter each view first: how much of each frequency band passes, coarse to fine.",
    )
    gains_size: int | None = Field(
        None, ge=2, le=1024, description=f"The picture width at which the bands are defined. By default {GAINS_SIZE}."
    )
    gains_from: Annotated[str, BeforeValidator(str)] | None = Field(
        None, description="Take those gains from the 'caia reconstruct fit' with this key."
    )

    @model_validator(mode="after")
    def _gains_have_one_origin(self) -> Self:
        if self.gains and self.gains_from:
            raise ValueError("Give --gains or --gains-from, not both")
        if self.gains_size and not self.gains:
            raise ValueError("--gains-size goes with --gains. Leave it out")
        return self

    def resolved(self, backbone: Backbone) -> Self:
        """The same settings in their one spelling."""
        layers = layers_of(backbone, self.layer)
        grid = 1 if layers == (FINAL,) else self.grid
        size = None if self.size == backbone.size else self.size
        if (size or self.precision == "int8") and not _takes_shortcuts(backbone, layers):
            option = f"--size {size}" if size else "--precision int8"
            raise CaiaError(
                f"{option} works only with RN50 up to stage3, not with {layers[-1]} of {backbone.name}. "
                "Leave it out of the options and caia.toml, or choose another layer."
            )
        return self.model_copy(update={"backbone": backbone.name, "layer": layers, "grid": grid, "size": size})

    def sharp(self, backbone: Backbone) -> Self:
        """Return the settings of the unblurred picture that goes with these features."""
        smaller = _takes_shortcuts(backbone, layers_of(backbone, self.layer))
        size = min(SHARP_SIZE, self.size or SHARP_SIZE) if smaller else None
        return self.model_copy(update={"views": "original", "size": size})

    @property
    def network_layers(self) -> list[str]:
        return [layer for layer in self.layer if layer != COLOUR]

    def in_key(self) -> dict[str, Any]:
        plain = self.keyed({"backbone", "layer", "views", "grid", "precision", *(["size"] if self.size else [])})
        filtering = {"gains": list(self.gains), "gains_size": self.gains_size or GAINS_SIZE} if self.gains else {}
        return plain | {"layer": " ".join(self.layer)} | filtering
