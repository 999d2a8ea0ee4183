"""What model.json says."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat

from stages.datasets.channels import channel_words, matched
from stages.errors import CaiaError, suggest
from stages.model.architecture import Architecture
from stages.portable.confidence import Calibration
from stages.preprocess.settings import PreprocessSettings

FORMAT_VERSION = 2  # 2 added the closed form and the sharp picture
CLEANING = {"baseline", "highpass", "lowpass", "notch", "reference", "reject", "trigger_delay"}


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Needs(Part):
    """For people who plan a recording. A decoder works these out anew, for the rate that it is given."""

    rate: float
    samples_before_marker: int
    samples_after_marker: int
    samples_past_window: int


class Projector(Part):
    name: str
    channels: list[str]
    vectors: list[list[float]]


class History(Part):
    """What a file says was done to it."""

    highpass: float = 0
    lowpass: float | None = None
    rereferenced: bool = False
    baseline: bool = False
    compensation: int | None = None
    projectors: list[Projector] = []


class Signal(Part):
    """How a trial is made from a recording."""

    kind: Literal["eeg", "meg"]
    sensors: list[str]  # all that the recordings had; an average reference or an interpolation uses them
    inputs: list[str]  # the whitener's columns
    channels: list[str]  # its rows
    recorded_rate: PositiveFloat
    rate: float = Field(gt=0, le=1000)  # after resampling
    span: tuple[float, float]  # seconds that are baseline-corrected and resampled
    window: tuple[float, float]  # seconds of those that the model sees
    stored_epoch: tuple[float, float] | None  # if it was trained on ready-cut epochs, which are filtered one by one
    published: bool  # those epochs were already scaled by their publisher
    cleaning: dict[str, Any]
    whitener: str
    whitens: bool  # otherwise the stored matrix is the identity
    typical_size: PositiveFloat | None = None  # the root mean square of a finished trial
    needs: Needs | None = None
    history: History | None = None  # of the training files

    @property
    def settings(self) -> PreprocessSettings:
        return PreprocessSettings.checked(self.cleaning)

    def with_bad(self, channels: Sequence[str]) -> "Signal":
        names = channel_words(channels)
        if unknown := [name for name in names if not matched([name], self.sensors)]:
            hint = suggest(unknown[0], self.sensors)
            raise CaiaError(f"The model has no channel '{unknown[0]}'.{hint} Change --bad-channels.")
        bad = [*self.settings.bad_channels, *names]
        return self.model_copy(update={"cleaning": self.cleaning | {"bad_channels": bad}})


class Pictures(Part):
    """The settings of the picture stages, and the digests of their networks as they were published."""

    fit: Literal["crop", "pad"]
    saliency: dict[str, Any] | None
    features: dict[str, Any] | None
    sharp: dict[str, Any] | None = None
    networks: dict[str, str]


class Card(Part):
    format_version: int = FORMAT_VERSION
    run: str
    dataset: str
    subject: str
    simulated: bool
    architecture: Architecture  # of the networks, or without any of the closed form
    members: NonNegativeInt  # networks
    linear: Architecture | None = None
    network_weight: float = Field(1, ge=0, le=1)
    signal: Signal
    pictures: Pictures
    calibration: Calibration
    libraries: dict[str, str]
    files: dict[str, str] = {}
