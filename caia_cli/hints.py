"""The commands that caia suggests, in a message or on a last line. Words in capitals are for the user to fill in.

A stage's command forgets every option that it is not given, so each suggestion is completed here with the user's own.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from stages.datasets.settings import ONLY_FOR
from stages.errors import CaiaError
from stages.workspace import DEFAULT_WORKSPACE, WORKSPACE_VARIABLE
from stages.workspace.files import portable

if TYPE_CHECKING:
    from stages.pipeline.choices import Choices

TYPED = "caia.typed"  # where a command's context keeps its words
STAGE_OF = {name: name for name in ("preprocess", "saliency", "features", "train")} | {
    f"reconstruct {name}": name for name in ("prepare", "encode", "fit", "refine")
}
# A quoted command, and the rest of its clause. The options that the clause names are left to the user.
SUGGESTION = re.compile(r"'caia ([a-z][^']*)'(?=((?:(?!, or |, and |'caia |[.;] ).)*))")
OPTION = re.compile(r"--(?:no-)?([a-z][a-z0-9-]*)")


@dataclass
class Running:
    """The command that is running, and the choices that it works with."""

    context: Any = None
    choices: "Choices | None" = None


running = Running()


def as_words(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        flag, values = name.replace("_", "-"), value if isinstance(value, list | tuple) else [value]
        if isinstance(value, bool):
            words.append(f"--{'no-' * (not value)}{flag}")
        elif value is not None and values:
            words += [f"--{flag}", *map(_near, values)]
    return words


def _near(value: object) -> str:
    return portable(value, Path.cwd()) if isinstance(value, Path) else str(value)


def _typed(name: str) -> Any:
    return running.context.params.get(name)


def _workspace() -> Path | None:
    names = [each.name for each in running.context.command.params if each.opts == ["--workspace"]]
    return Path(_typed(names[0])) if names and _typed(names[0]) else None


def _command(words: Sequence[str]) -> tuple[str, Any]:
    """Return the name of the command that these words start with, and the command."""
    command, name = running.context.find_root().command, list[str]()
    for word in words:
        if word not in getattr(command, "commands", {}):
            break
        command, name = command.commands[word], [*name, word]
    return " ".join(name), command


def _chosen(stage: str, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Return the data set and the options that the user chose for a stage, as far as they suit these arguments."""
    options = running.choices.options(stage) if running.choices else {}
    dataset = options.pop("dataset", None)
    if stage in ("preprocess", "prepare"):
        options = options or {name: _typed(name) for name in ("source", "images")}
    if stage == "preprocess" and running.choices and not arguments:
        dataset = running.choices.dataset
    if not arguments or arguments[0] == dataset:
        return [dataset] if dataset and not arguments else [], options
    if arguments[0].isupper():
        return [], {}
    unsuited = {"release", *(name for name, datasets in ONLY_FOR.items() if arguments[0] not in datasets)}
    return [], {name: value for name, value in options.items() if name not in unsuited}


def _completed(words: Sequence[str], workspace: Path | None, left_out: str = "") -> list[str]:
    if not running.context or "--help" in words:
        return list(words)
    name, command = _command(words)
    rest = list(words[len(name.split()) :])
    first_option = next((at for at, word in enumerate(rest) if word.startswith("--")), len(rest))
    arguments, given = rest[:first_option], rest[first_option:]
    dataset, kept = _chosen(STAGE_OF[name], arguments) if name in STAGE_OF else ([], {})
    if name == "reconstruct eval" and running.context.command.name in ("eval", "report"):
        kept = {option: _typed(option) for option in ("protocol", "weights")}  # they hold for one command
    if (device := _typed("device")) and str(device).lower() != "auto":
        kept["device"] = device
    usual = Path(os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)
    if workspace and workspace.expanduser().resolve() != usual.expanduser().resolve():
        kept["workspace"] = str(workspace)
    flags = {flag for parameter in command.params for flag in parameter.opts}
    taken = flags - {f"--{flag}" for flag in OPTION.findall(" ".join([*given, left_out]))}
    kept = {option: value for option, value in kept.items() if f"--{option.replace('_', '-')}" in taken}
    return [*name.split(), *dataset, *arguments, *given, *as_words(kept)]


def _quoted(word: str) -> str:
    """In double quotes where those will do, since the whole command stands in single ones."""
    return word if shlex.quote(word) == word else shlex.quote(word) if re.search(r'["$`!\\]', word) else f'"{word}"'


def with_own_options(message: str) -> str:
    """Complete each 'caia ...' that a message suggests."""

    def complete(found: re.Match[str]) -> str:
        before, option, path = found[1].partition(" --source ")
        words = [*before.split(), "--source", path] if option and os.path.lexists(path) else found[1].split()
        return f"'caia {' '.join(map(_quoted, _completed(words, _workspace(), found[2])))}'"

    if not running.context or not SUGGESTION.search(message):
        return message
    if not running.choices and running.context.command.name in ("decode", "live"):  # they open no choices themselves
        from stages.pipeline.choices import Choices
        from stages.workspace.store import Workspace

        with suppress(CaiaError, OSError):
            running.choices = Choices(Workspace(_workspace() or DEFAULT_WORKSPACE))
    return SUGGESTION.sub(complete, message)


def command_line(command: str, *words: object, workspace: Path | None = None, without: str = "") -> str:
    return shlex.join(["caia", *_completed([*command.split(), *map(str, words)], workspace, without)])


def note_next(command: str, *words: object, workspace: Path | None = None, without: str = "") -> None:
    typer.echo(f"next: {command_line(command, *words, workspace=workspace, without=without)}", err=True)


def note_again(ctx: typer.Context, add: Sequence[str] = (), drop: Sequence[str] = ()) -> None:
    """The command as it was typed, with or without a flag."""
    note_next(ctx.command_path.partition(" ")[2], *(word for word in ctx.meta[TYPED] if word not in drop), *add)


def same_models(run: Sequence[str] | None, subject: Sequence[str] | None) -> list[str]:
    """The options that keep the next command on the models of this one."""
    return as_words({"run": run, "subject": subject})
