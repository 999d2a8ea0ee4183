from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stages.settings import Settings, names, one_of, words

MAX_BANDS = 64


class EncodeSettings(Settings):
    FORMAT_1 = names("model components weights layers posterior seed")

    model: Annotated[str, one_of(["pca", "vdvae"])] = Field(
        "pca", description="The latent model: 'pca' of the training pictures, or the poster's 'vdvae'."
    )
    components: int = Field(256, ge=1, description="PCA: keep at most this many in each of 32 rings of frequency.")
    weights: Path | None = Field(None, description="VDVAE: the checkpoint, imagenet64-iter-1600000-model-ema.th.")
    layers: int = Field(31, ge=1, le=75, description="VDVAE: the layers whose latents are predicted.")
    posterior: Annotated[str, one_of(["sample", "mean"])] = Field(
        "sample", description="VDVAE: a picture's latents are a 'sample', as in Brain-Diffuser, or the 'mean'."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="VDVAE: the seed of its random draws.")

    @model_validator(mode="before")
    @classmethod
    def _weights_imply_vdvae(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"model": "vdvae"} | values if values.get("weights") else values

    def in_key(self) -> dict[str, Any]:
        own = {"components"} if self.model == "pca" else {"layers", "posterior", "seed"}
        return self.keyed({"model", *own})


class FitSettings(Settings):
    FORMAT_1 = names("bands loss gains alpha rescale weighting filter_rows filter_steps")

    bands: int = Field(8, ge=0, le=MAX_BANDS, description="Spatial-frequency bands of the filter; 0 for no filter.")
    loss: Annotated[str, one_of(["yardstick", "poster"])] = Field(
        "yardstick",
        description="Score gains against the unfiltered latents ('yardstick'), or the filtered ones ('poster').",
    )
    gains: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], BeforeValidator(words)] = Field(
        (), max_length=MAX_BANDS, description="Use these gains, lowest band first, instead of learning them."
    )
    alpha: float | None = Field(None, gt=0, description="Ridge's penalty. By default chosen on training pictures.")
    rescale: Annotated[str, one_of(["auto", "held-out", "none"])] = Field(
        "auto",
        description="Restore the latents' spread, judged on 'held-out' training pictures. 'auto' does so for VDVAE.",
    )
    weighting: Annotated[str, one_of(["auto", "reliability", "none"])] = Field(
        "auto", description="Weight voxels by their 'reliability' on training pictures. 'auto' does so for PCA."
    )
    filter_rows: int = Field(1024, ge=8, le=4096, description="Learn the gains on at most this many training rows.")
    filter_steps: int = Field(40, ge=1, description="Stop after about this many passes over those rows.")

    @model_validator(mode="before")
    @classmethod
    def _gains_imply_bands(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"bands": len(words(values["gains"]))} | values if values.get("gains") else values

    @model_validator(mode="after")
    def _one_gain_a_band(self) -> Self:
        if self.gains and len(self.gains) != self.bands:
            raise ValueError(f"There are {len(self.gains)} gains for {self.bands} bands. Give one for each")
        return self

    def resolved(self, model: str) -> Self:
        """With VDVAE, 'auto' follows Brain-Diffuser."""
        auto = {"rescale": "held-out" if model == "vdvae" else "none"}
        auto["weighting"] = "none" if model == "vdvae" else "reliability"
        return self.model_copy(update={name: value for name, value in auto.items() if getattr(self, name) == "auto"})

    def of_regressors(self) -> dict[str, Any]:
        return self.keyed({"alpha", "rescale", "weighting"})

    def of_filter(self) -> dict[str, Any]:
        learning = {"gains"} if self.gains else {"alpha", "filter_steps"}
        return self.keyed({"bands", "loss", "filter_rows", *learning})
