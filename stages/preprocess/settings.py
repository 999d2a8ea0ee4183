from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from stages.datasets.settings import SourceSettings
from stages.settings import one_of, words

# These say where the data are. The files' content, not their place, goes into the key.
PLACES = {"source", "images", "subject", "release"}


class PreprocessSettings(SourceSettings):
    channels: Annotated[tuple[str, ...], BeforeValidator(words)] = Field(
        ("posterior",), min_length=1, description="Channel names, 'posterior' (the paper's 17) or 'all'."
    )
    tmin: float = Field(0.0, description="Start of the window, in seconds after the picture appears.")
    tmax: float = Field(0.25, description="End of the window, in seconds.")
    sfreq: int | None = Field(
        None, ge=100, le=1000, description="Rate in Hz to resample raw recordings to. By default 250."
    )
    whiten: Annotated[str, one_of(["all", "selected", "none"])] = Field(
        "all",
        description="Whiten raw recordings across 'all' channels (as NICE, ATM and UBP do), "
        "across the 'selected' ones, or 'none'.",
    )
    train_repetitions: PositiveInt | None = Field(
        None, description="Average only the first N stored showings of each training picture."
    )
    test_repetitions: PositiveInt | None = Field(
        None, description="Average only the first N stored showings of each test picture."
    )

    @model_validator(mode="after")
    def _window_is_forwards(self) -> Self:
        if self.tmin >= self.tmax:
            raise ValueError(f"The window {self.tmin:g} to {self.tmax:g} s is empty. Put tmin before tmax")
        return self

    def in_key(self) -> dict[str, Any]:
        lower_case = {"channels": [name.lower() for name in self.channels]}
        return self.model_dump(mode="json", exclude=PLACES) | lower_case
