"""Options that commands share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import running
from stages.datasets.settings import DATASET_NAMES
from stages.errors import CaiaError
from stages.settings import subject_names, words
from stages.workspace import DEFAULT_WORKSPACE as DEFAULT_WORKSPACE
from stages.workspace import WORKSPACE_VARIABLE

if TYPE_CHECKING:
    from stages.pipeline.choices import Choices
    from stages.workspace.store import Workspace


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


def dataset_argument(names: Iterable[str], metavar: str = "DATASET", more: str = "") -> Any:
    listed = list(names)
    return typer.Argument(metavar=metavar, help=", ".join(listed) + more, autocompletion=lambda: listed)


WorkspaceOption = Annotated[
    Path,
    typer.Option("--workspace", envvar=WORKSPACE_VARIABLE, metavar="DIR", help="Where artifacts are kept."),
]
NoWorkspace = Annotated[Path | None, typer.Option("--workspace", hidden=True)]  # so that scripts can always pass it
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Replace files that caia did not write, that you have changed, or another model's."
    ),
]
Device = Annotated[DeviceName, typer.Option("--device", case_sensitive=False, help="Where to compute.")]
DatasetArgument = Annotated[str, dataset_argument(DATASET_NAMES)]
Runs = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="KEY...", help="Models to use. By default those of the last train command."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, whose workers share the workspace.")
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


@contextmanager
def opened(folder: Path, use_config: bool = True) -> Iterator[tuple["Workspace", "Choices"]]:
    from stages.pipeline.choices import Choices
    from stages.workspace.store import Workspace

    workspace = Workspace(folder)
    try:
        running.choices = Choices(workspace, use_config)
        yield workspace, running.choices
    finally:
        workspace.digests.save()
        workspace.notes.save()
