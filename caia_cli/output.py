"""Results go to stdout; everything else goes to stderr."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from caia_cli.hints import note_next, with_own_options
from stages.report.spreadsheet import as_csv, cell

if TYPE_CHECKING:
    from stages.settings import Settings
    from stages.workspace.artifact import Artifact
    from stages.workspace.outputs import Outputs
    from stages.workspace.store import Workspace


def printable(text: str) -> str:
    """A marker or a file name must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def note(message: str) -> None:
    typer.echo(with_own_options(message), err=True)


def as_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2, allow_nan=False)


def table(rows: Sequence[Mapping[str, object]]) -> str:
    from tabulate import tabulate

    rows = [
        {name: with_own_options(each) if isinstance(each, str) else each for name, each in row.items()} for row in rows
    ]
    return tabulate(rows, headers="keys", disable_numparse=True, preserve_whitespace=True)


def size(count: int) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(count, "B")


def write_files(outputs: "Outputs", folder: Path, files: Mapping[str, bytes], model: str = "") -> None:
    outputs.write(folder, files, model)
    for name in files:
        note(f"wrote {folder / name}")


def write_csv(outputs: "Outputs", path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_files(outputs, path.parent, {path.name: as_csv(rows)})


def note_choices(**stages: "Settings") -> None:
    """Say which earlier choices a stage is about to use."""
    for stage, settings in stages.items():
        internal = {name for name, field in type(settings).model_fields.items() if not field.description}
        values = settings.model_dump(mode="json", exclude=internal - {"dataset"})
        shown = [
            f"{name}={cell(value) if isinstance(value, list) else value}"
            for name, value in values.items()
            if value not in (None, []) and value is not False
        ]
        note(f"using {stage}: {', '.join(shown)}")


def show_artifacts(
    workspace: "Workspace",
    made: Iterable[tuple["Artifact", Mapping[str, object]]],
    json_wanted: bool,
    then: str,
    *words: object,
) -> None:
    """What a stage command made, each with the columns that describe it."""
    listed, rows = [], []
    for artifact, columns in made:
        built = artifact.key in workspace.built
        where = {"stage": artifact.manifest.stage, "key": artifact.key, "path": str(artifact.path)}
        listed.append(where | {"state": "current", "built": built, **artifact.info})
        rows.append({**columns, "key": artifact.key, "state": "built" if built else "up to date"})
    typer.echo(as_json({"artifacts": listed}) if json_wanted else table(rows))
    note_next(then, *words, workspace=workspace.root)
