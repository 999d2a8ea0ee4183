"""The base of every stage's typed settings."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from stages.errors import CaiaError, suggest


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Validate, turning the first problem into one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            if not problem["loc"]:
                raise CaiaError(f"{where}{message}.") from None
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                hint = suggest(name, cls.model_fields) or f" Known: {', '.join(cls.model_fields)}."
                raise CaiaError(f"{where}Unknown setting '{name}'.{hint}") from None
            option = name.replace("_", "-")
            raise CaiaError(f"{where}{option} cannot be '{problem['input']}': {message}.") from None


def one_of(options: Iterable[str], **aliases: str) -> BeforeValidator:
    """Accept a name in any letter case, with '_' or '-'."""
    listed = list(options)
    spellings = {name.lower(): name for name in listed} | aliases

    def canonical(value: object) -> str:
        typed = str(value).lower().replace("_", "-")
        if typed not in spellings:
            raise ValueError(f"choose from {', '.join(listed)}")
        return spellings[typed]

    return BeforeValidator(canonical)


def words(value: object) -> list[str]:
    """One value or a list of them, each possibly several joined by commas or spaces."""
    values = value if isinstance(value, list | tuple) else [value]
    return [word for item in values for word in re.split(r"[\s,;]+", str(item)) if word]


def subject_names(value: object) -> list[str]:
    names = set()
    for word in words(value):
        number = re.fullmatch(r"(?:sub[-_]?)?(\d+)", word, re.IGNORECASE)
        if not number:
            raise ValueError("write a subject as 3, 03 or sub-03")
        names.add(f"sub-{int(number[1]):02d}")
    return sorted(names)


Subjects = Annotated[tuple[str, ...], BeforeValidator(subject_names)]
