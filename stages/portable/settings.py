from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from stages.settings import Settings

Repetitions = Annotated[PositiveInt | None, BeforeValidator(lambda n: None if str(n).lower() == "all" else n)]
REPETITIONS = "Average each marker's latest N showings, or 'all' of them so far. A marker must stand for one picture."


class DecodeSettings(Settings):
    repetitions: Repetitions = Field(1, description=REPETITIONS)
    last: bool = Field(False, description="Give only each marker's last event.")
    top: PositiveInt = Field(5, description="How many candidates to give.")
