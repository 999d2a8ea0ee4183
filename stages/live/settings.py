from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from stages.portable.settings import REPETITIONS, Repetitions
from stages.settings import Settings, one_of, phrases

NETWORK = "Use the local network, and not only this machine."


class LiveSettings(Settings):
    signal: str | None = Field(None, description="The signal stream's name. By default the only one.")
    markers: str | None = Field(None, description="The marker stream's name. By default the only one.")
    marker: Annotated[tuple[str, ...], BeforeValidator(phrases)] = Field(
        (), description="Decode only these markers. By default every one."
    )
    repetitions: Repetitions | Literal["auto"] = Field(
        "auto", description=f"{REPETITIONS} 'auto' averages only markers that are a gallery picture's file name."
    )
    top: PositiveInt = Field(5, description="How many candidates to give.")
    unit: Annotated[str, one_of(["V", "mV", "uV", "T", "pT", "fT"], **{"\N{MICRO SIGN}v": "uV"})] | None = Field(
        None, description="The signal's unit: V, mV, uV, T, pT or fT. By default as the stream says, else V."
    )
    jitter: float = Field(0.02, ge=0, le=1, description="Seconds by which timestamps may jump before that is a gap.")
    wait: PositiveFloat = Field(30, description="Seconds to wait for the streams to appear.")
    stop_after: PositiveFloat | None = Field(
        None, description="End when the signal has been silent for this many seconds. By default only on Ctrl-C."
    )
    events: PositiveInt | None = Field(None, description="End after this many events.")
    network: bool = Field(False, description=NETWORK)


class ReplaySettings(Settings):
    name: str = Field("caia-replay", min_length=1, description="The signal's name. The markers' ends in -markers.")
    speed: float = Field(1.0, gt=0, le=1000, description="How many times faster than it was recorded.")
    wait: bool = Field(True, description="Start once a program listens to both streams.")
    network: bool = Field(False, description=NETWORK)
