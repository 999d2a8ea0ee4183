from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from stages.datasets.channels import ChannelNames, plain
from stages.datasets.settings import PLACES, SourceSettings
from stages.settings import names, one_of, subject_name, words

LONGEST_DELAY = 0.5


class PreprocessSettings(SourceSettings):
    FORMAT_1 = SourceSettings.FORMAT_1 | names(
        "channels tmin tmax or_shorter sfreq whiten baseline highpass lowpass notch reference bad_channels reject "
        "trigger_delay train_repetitions test_repetitions"
    )

    channels: ChannelNames = Field(
        ("posterior",),
        min_length=1,
        description="Channel names, 'occipital', 'all', or the 17 'posterior' ones. A recording with none of those "
        "17 gives all its channels.",
    )
    tmin: float = Field(0.0, description="Start of the window, in seconds after the picture appears.")
    tmax: float = Field(0.25, description="End of the window, in seconds.")
    or_shorter: bool = False  # for presets: end the window with ready-cut epochs that end sooner
    folds: PositiveInt | None = None  # set by 'train --folds', with the fold whose concepts are the test set
    fold: PositiveInt | None = None
    sfreq: int | None = Field(
        None, ge=100, le=1000, description="Rate in Hz to resample to. By default 250, or the recording's if lower."
    )
    whiten: Annotated[str, one_of(["all", "selected", "none"])] | None = Field(
        None,
        description="Whiten across 'all' channels (as NICE, ATM and UBP do), across the 'selected' ones, or 'none'. "
        "By default all, except for published epochs.",
    )
    baseline: bool = Field(True, description="Subtract the mean of the 0.2 s before each picture.")
    highpass: float | None = Field(None, ge=0.01, description="Lower edge of a band-pass filter, in Hz.")
    lowpass: float | None = Field(None, ge=1, description="Its upper edge, in Hz.")
    notch: Annotated[tuple[PositiveFloat, ...], BeforeValidator(words)] = Field(
        (), description="Frequencies to remove, such as 50 100."
    )
    reference: ChannelNames = Field((), description="A new EEG reference: 'average', or channel names.")
    bad_channels: ChannelNames = Field(
        (), description="Channels to interpolate, beside those the files mark. Write sub-02:T7 for one subject's."
    )
    reject: PositiveFloat | None = Field(
        None, description="Drop trials in which a channel swings by more than this, in microvolts (MEG: fT)."
    )
    trigger_delay: float = Field(0.0, description="Seconds from the trigger until the picture is on the screen.")
    train_repetitions: PositiveInt | None = Field(
        None, description="Average only the first N stored showings of each training picture."
    )
    test_repetitions: PositiveInt | None = Field(
        None, description="Average only the first N stored showings of each test picture."
    )

    @field_validator("trigger_delay")
    @classmethod
    def _delay_is_in_seconds(cls, delay: float) -> float:
        if abs(delay) > LONGEST_DELAY:
            raise ValueError("give it in seconds, such as 0.016")
        return delay

    @field_validator("notch")
    @classmethod
    def _notches_lie_apart(cls, notch: tuple[float, ...]) -> tuple[float, ...]:
        notch = tuple(sorted(set(notch)))
        # MNE's stop band is a 200th of the frequency wide, with half a hertz more on either side.
        if any(high * 0.9975 - low * 1.0025 <= 1 for low, high in pairwise((0, *notch))):
            raise ValueError("keep the frequencies 2 Hz or more from 0 and from each other, such as 50 100")
        return notch

    @field_validator("bad_channels")
    @classmethod
    def _subjects_are_spelt_alike(cls, channels: tuple[str, ...]) -> tuple[str, ...]:
        parts = (channel.rpartition(":") for channel in channels)
        return tuple(f"{subject_name(subject)}:{name}" if colon else name for subject, colon, name in parts)

    @model_validator(mode="after")
    def _ranges_are_forwards(self) -> Self:
        if self.tmin >= self.tmax:
            raise ValueError(f"The window {self.tmin:g} to {self.tmax:g} s is empty. Put tmin before tmax")
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise ValueError(f"{self.highpass:g} to {self.lowpass:g} Hz is no band. Put highpass below lowpass")
        return self

    @property
    def filters(self) -> bool:
        return bool(self.highpass or self.lowpass or self.notch)

    def for_subject(self, subject: str) -> Self:
        parts = (channel.rpartition(":") for channel in self.bad_channels)
        return self.model_copy(update={"bad_channels": tuple(name for who, _, name in parts if who in ("", subject))})

    def for_responses(self) -> Self:
        """Return the settings for spike counts or one value a trial: no baseline and no whitener unless asked for.

        Counts have no offset, so a baseline would only add its noise. The decoder whitens them itself.
        """
        plainer = {"baseline": False, "whiten": "none"}
        return self.model_copy(update={name: plainer[name] for name in plainer.keys() - self.model_fields_set})

    def in_key(self) -> dict[str, Any]:
        spelt = {name: list(map(plain, getattr(self, name))) for name in ("channels", "reference", "bad_channels")}
        return self.keyed(self.FORMAT_1 - PLACES - {"fit"}) | spelt
