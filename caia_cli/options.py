"""Options that commands share, and options made from a stage's settings."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo

from stages.datasets.settings import DATASET_NAMES
from stages.errors import CaiaError
from stages.settings import Settings, subject_names, words

if TYPE_CHECKING:
    from stages.pipeline.choices import Choices
    from stages.workspace.store import Workspace


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


DEFAULT_WORKSPACE = Path("caia-workspace")
WorkspaceOption = Annotated[
    Path,
    typer.Option("--workspace", envvar="CAIA_WORKSPACE", metavar="DIR", help="Where artifacts are kept."),
]
NoWorkspace = Annotated[Path | None, typer.Option("--workspace", hidden=True)]  # so that scripts can always pass it
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Device = Annotated[DeviceName, typer.Option("--device", case_sensitive=False, help="Where to compute.")]
DatasetArgument = Annotated[str, typer.Argument(metavar="DATASET", help=", ".join(DATASET_NAMES))]
Runs = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="KEY...", help="Models to use. By default those of the last train command."),
]
SubjectFilter = Annotated[list[str] | None, typer.Option("--subject", metavar="NAME...", help="Only these subjects.")]


def subjects_in(given: list[str] | None) -> list[str]:
    try:
        return subject_names(given or [])
    except ValueError as error:
        raise CaiaError(f"subject cannot be '{' '.join(given or [])}': {error}.") from None


def whole_numbers(given: list[str], option: str) -> list[int]:
    typed = words(given)
    if not typed or not all(word.isdecimal() and int(word) > 0 for word in typed):
        raise CaiaError(f"{option} cannot be '{' '.join(given)}': give whole numbers from 1 up.")
    return sorted({int(word) for word in typed})


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text and default to None: the settings parse them, and know what was not given."""
    flag, description = name.replace("_", "-"), field.description or ""
    kind: Any = str
    if field.annotation is bool:
        description += " On by default." if field.default else ""
        kind, option = bool, typer.Option(f"--{flag}/--no-{flag}", help=description, show_default=False)
    else:
        written = str(field.annotation)
        metavar = next((shown for hint, shown in METAVARS.items() if hint in written), "NAME")
        default = field.default
        if get_origin(field.annotation) is tuple:
            kind, metavar, default = list[str], f"{metavar}...", " ".join(default)
        description += "" if default in (None, "") else f"  [default: {default}]"
        option = typer.Option(f"--{flag}", metavar=metavar, help=description, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


METAVARS = {"Path": "PATH", "int": "N", "float": "X"}


def options_from(settings: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each setting. It receives those that were given as `options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        fields = {name: field for name, field in settings.model_fields.items() if field.description}

        @wraps(command)
        def with_options(**values: Any) -> None:
            given = {name: values.pop(name) for name in fields}
            command(options={name: value for name, value in given.items() if value not in (None, [])}, **values)

        arguments = [p for p in own if p.default is p.empty]
        rest = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.default is not p.empty]
        parameters = [*arguments, *(_parameter(name, field) for name, field in fields.items()), *rest]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return decorate


@contextmanager
def opened(folder: Path, use_config: bool = True) -> Iterator[tuple["Workspace", "Choices"]]:
    from stages.pipeline.choices import Choices
    from stages.workspace.store import Workspace

    workspace = Workspace(folder)
    try:
        yield workspace, Choices(workspace, use_config)
    finally:
        workspace.digests.save()
        workspace.notes.save()
