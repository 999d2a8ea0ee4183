"""Options made from a stage's settings."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_origin

import typer

from stages.errors import CaiaError
from stages.settings import Settings

METAVARS = {"Path": "PATH", "int": "N", "float": "X"}


def _completer(settings: type[Settings], name: str) -> Callable[[typer.Context], list[str]]:
    """The shell offers the names that a wrong value's error lists, which may depend on the data set."""

    def names(ctx: typer.Context) -> list[str]:
        dataset = {"dataset": ctx.params["dataset"]} if ctx.params.get("dataset") else {}
        try:
            settings.checked(dataset | {name: "?"})
        except CaiaError as error:
            if listed := re.search(r"cannot be '\?'.*choose from (.+)\.$", str(error)):
                return listed[1].split(", ")
        return []

    return names


def _parameter(settings: type[Settings], name: str) -> inspect.Parameter:
    """Values stay text and default to None: the settings parse them, and know what was not given."""
    field = settings.model_fields[name]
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
        option = typer.Option(
            f"--{flag}",
            metavar=metavar,
            help=description,
            show_default=False,
            autocompletion=_completer(settings, name),
        )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def options_from(settings: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each setting. It receives those that were given as `options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        fields = [name for name, field in settings.model_fields.items() if field.description]

        @wraps(command)
        def with_options(**values: Any) -> None:
            given = {name: values.pop(name) for name in fields}
            command(options={name: value for name, value in given.items() if value not in (None, [])}, **values)

        arguments = [p for p in own if p.default is p.empty]
        rest = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.default is not p.empty]
        parameters = [*arguments, *(_parameter(settings, name) for name in fields), *rest]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return decorate
