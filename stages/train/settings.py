from typing import Annotated, Any

from pydantic import Field, PositiveInt, field_validator

from stages.model.wavelets import mother_wavelet
from stages.settings import Settings, Subjects, one_of

TRAINED_ON = "epochs "  # then the subject; the prefix of the inputs that a model learns from

# Each preset gives settings for any stage, and they hold for that training run only.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {},
    "full-second": {"preprocess": {"tmin": 0.0, "tmax": 1.0}},
}


class TrainSettings(Settings):
    subject: Subjects = Field((), description="Subjects, as 3, 03 or sub-03. By default all that were preprocessed.")
    loso: bool = Field(False, description="Leave one subject out: train on the others, test on this one.")
    preset: Annotated[str, one_of(PRESETS)] = Field(
        "default", description="'full-second' uses the 0 to 1 s window behind published scores."
    )
    epochs: PositiveInt = Field(50, description="Passes over the data. The best one on held-out concepts is kept.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the initial weights, batch order and dropout.")
    batch_size: int = Field(256, ge=2, le=4096, description="Pairs per step.")
    learning_rate: float = Field(1e-4, gt=0, description="AdamW's rate.")
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's decay.")
    bands: bool = Field(True, description="Filter the signal through learnable wavelet bands.")
    attention: bool = Field(
        True, description="Let the signal blend the blur pair. Without it, the centre copy is used."
    )
    boundary: bool = Field(True, description="Pull outlying pairs back with the boundary loss.")
    wavelet: str = Field("morlet", description="The paper's 'morlet', or a continuous PyWavelets name such as mexh.")
    entropy_weight: float = Field(0.01, ge=0, description="Weight of the band weights' entropy in the loss.")
    boundary_weight: float = Field(0.01, ge=0, description="Weight of the boundary loss.")
    confidence: float = Field(0.95, gt=0, lt=1, description="Share of matched pairs inside the boundary.")
    rank: PositiveInt = Field(128, description="Axes kept of the difference between the two copies. 1024 keeps all.")
    width: int = Field(512, ge=2, le=4096, description="Size of the space in which brain and picture meet.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Dropout in the brain encoder.")

    @field_validator("wavelet")
    @classmethod
    def _wavelet_exists(cls, family: str) -> str:
        try:
            if family.lower() != "morlet" and mother_wavelet(family.lower()).frequency == 0:
                raise ValueError
        except ValueError:
            raise ValueError("choose morlet, or a continuous PyWavelets name: morl, mexh, gaus2, cmor1.5-1.0") from None
        return family.lower()

    def in_key(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"subject"})
