"""The base of every stage's typed settings."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from stages.errors import CaiaError, suggest


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    FORMAT_1: ClassVar[frozenset[str]] = frozenset()  # the settings of the first release; never add to it
    EARLIER: ClassVar[Mapping[str, Any]] = {}  # what caia did before a later setting existed, if not its default

    def keyed(self, first: Iterable[str]) -> dict[str, Any]:
        """Return what goes into a key: these settings of format 1, and each later one that is not at its old value.

        This is the one key rule. Adding a setting therefore changes no key that a user has stored.
        """
        old = {name: field.default for name, field in type(self).model_fields.items()} | dict(self.EARLIER)
        changed = {name for name in old.keys() - self.FORMAT_1 if getattr(self, name) != old[name]}
        return self.model_dump(mode="json", include={*first, *changed})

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
            given = " ".join(map(str, problem["input"])) if isinstance(problem["input"], list) else problem["input"]
            raise CaiaError(f"{where}{option} cannot be '{given}': {message}.") from None

    @classmethod
    def check_each(cls, values: Mapping[str, Any], where: str = "") -> None:
        """For values that others will join, so that they need not make sense alone."""
        try:
            cls.model_validate(values)
        except ValidationError as error:
            if error.errors()[0]["loc"]:
                cls.checked(values, where)


def choose(value: object, options: Iterable[str], aliases: Mapping[str, str]) -> str:
    """Accept a name in any letter case, with '_' or '-'."""
    listed = list(options)
    spellings = {name.lower(): name for name in listed} | dict(aliases)
    typed = str(value).lower().replace("_", "-")
    if typed not in spellings:
        raise ValueError(f"choose from {', '.join(listed)}")
    return spellings[typed]


def one_of(options: Iterable[str], **aliases: str) -> BeforeValidator:
    return BeforeValidator(lambda value: choose(value, options, aliases))


def phrases(value: object) -> list[str]:
    """One value or a list of them, each possibly several joined by commas."""
    values = value if isinstance(value, list | tuple) else [value]
    return [phrase.strip() for item in values for phrase in re.split("[,;]", str(item)) if phrase.strip()]


def words(value: object) -> list[str]:
    """One value or a list of them, each possibly several joined by commas or spaces."""
    return [word for phrase in phrases(value) for word in phrase.split()]


def subject_name(label: str) -> str:
    match = re.fullmatch(r"(?:sub(?:ject)?(?:[-_]|(?=\d)))?([^\W_]+)", label.lower())
    if not match:
        raise ValueError("write a subject as 3, 03 or sub-03, or as its label of letters and digits")
    return f"sub-{int(match[1]):02d}" if match[1].isdecimal() else f"sub-{match[1]}"


def subject_names(value: object) -> list[str]:
    return sorted({subject_name(word) for word in words(value)})


Subjects = Annotated[tuple[str, ...], BeforeValidator(subject_names)]
