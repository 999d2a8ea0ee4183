from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from stages.saliency.backends import BACKENDS, WITHOUT_WEIGHTS
from stages.settings import Settings, names, one_of


class SaliencySettings(Settings):
    FORMAT_1 = names("backend w0 g weights")

    backend: Annotated[str, one_of(BACKENDS)] = Field(
        "fine-grained", description=f"Saliency detector: {', '.join(BACKENDS)}."
    )
    w0: float = Field(0.5, ge=0, le=1, description="Blur strength: no pixel stays more than 1 - w0 sharp.")
    g: float = Field(3.0, ge=0, description="How fast the centre copy blurs with distance from the middle.")
    weights: Path | None = Field(
        None, description="For u2net: a local u2net.pth or u2netp.pth, instead of the download."
    )

    @property
    def needs_weights(self) -> bool:
        return self.backend not in WITHOUT_WEIGHTS

    @model_validator(mode="after")
    def _weights_have_a_use(self) -> Self:
        if self.weights and not self.needs_weights:
            raise ValueError(
                f"weights is set to {self.weights}, but the backend {self.backend} takes none. "
                "Set backend to u2net beside it, or leave weights out (of caia.toml too)"
            )
        return self

    def in_key(self) -> dict[str, Any]:
        return self.keyed(self.FORMAT_1 - {"weights"})
