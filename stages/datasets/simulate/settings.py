from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from stages.datasets.settings import RELEASES, Dataset, Release
from stages.settings import Settings, one_of

BAND_HZ = {"delta": 2.5, "theta": 6.0, "alpha": 10.0, "beta": 20.0, "gamma": 40.0}


class SimulationSettings(Settings):
    dataset: Dataset = "things-eeg"
    layout: Release = Field("raw", description=f"The release to imitate: {', '.join(RELEASES)}.")
    images: Annotated[str, BeforeValidator(str)] = Field(
        "500",
        description="A folder of photographs, one per concept, or the number of training scenes to draw.",
    )
    exemplars: int | None = Field(
        None,
        ge=1,
        le=99,
        description="Training pictures per concept. By default 10 scenes, or 4 crops of a photograph.",
    )
    test_images: int | None = Field(
        None,
        ge=2,
        description="By default a tenth as many as the scenes, or a fifth of the photographs; at most 200.",
    )
    subjects: int = Field(3, ge=1, le=99, description="How many subjects.")
    days: int = Field(4, ge=1, le=4, description="Recording days. Two days cover the training pictures once.")
    test_showings: int = Field(20, ge=1, le=20, description="Showings of each test picture per day.")
    snr: float = Field(
        0.15,
        ge=0,
        description="Picture-specific response over background, in RMS per trial. 0 is pure noise.",
    )
    band: Annotated[str, one_of(BAND_HZ)] | None = Field(
        None, description=f"Plant the response in one band: {', '.join(BAND_HZ)}."
    )
    background: Path | None = Field(None, description="Any EEG recording that MNE reads, to use as the background.")
    seed: int = Field(0, ge=0, description="The same seed gives the same trials in every layout.")

    @model_validator(mode="after")
    def _days_cover_the_pictures(self) -> Self:
        if self.layout != "raw" and self.days % 2:
            raise ValueError(f"The {self.layout} layout has a row for every picture, so --days must be 2 or 4")
        return self
