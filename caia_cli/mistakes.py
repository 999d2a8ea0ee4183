"""Common slips and mishaps, each answered with the command or option that helps."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caia_cli.options import subjects_in
from stages.datasets.settings import DATASET_NAMES
from stages.errors import CaiaError, exhausted_memory

if TYPE_CHECKING:
    from stages.pipeline.choices import Choices
    from stages.pipeline.plan import Plan
    from stages.workspace.artifact import Artifact
    from stages.workspace.store import Workspace


@contextmanager
def advising_on_memory(ctx: Any) -> Iterator[None]:
    """Turn a lack of memory into one line, in terms of the options of the command that is running."""
    try:
        yield
    except Exception as error:
        if not exhausted_memory(error):
            raise
        from stages.pipeline.memory import memory_advice

        command = ctx.command_path.removeprefix(ctx.find_root().command_path).strip()
        options = [name for parameter in ctx.command.params for name in parameter.opts]
        raise CaiaError(memory_advice(error, command, options)) from None


def check_paths(parameters: Iterable[Any], values: Mapping[str, Any]) -> None:
    """A path must be the kind of thing that the help calls it."""
    for parameter in parameters:
        kind, value = (parameter.metavar or "").lstrip("["), values.get(parameter.name)
        name = parameter.opts[0] if parameter.param_type_name == "option" else "The command"
        for path in (Path(str(each)) for each in (value if isinstance(value, list | tuple) else [value]) if each):
            # A recording such as CTF's is a folder with a suffix.
            if (kind.startswith("FILE") or (kind == "RECORDING" and not path.suffix)) and path.is_dir():
                raise CaiaError(f"{name} needs a file, not a folder: {path}. Give the file's own name.")
            if kind in ("DIR", "FOLDER") and path.is_file():
                raise CaiaError(f"{name} needs a folder, not a file: {path}. Name a folder.")


def check_page_path(out: Path | None) -> None:
    if out and (out.suffix.lower() == ".pdf" or (out.is_file() and out.suffix.lower() not in (".html", ".htm"))):
        raise CaiaError(
            f"out cannot be '{out}': give a folder, or a file that ends in .html. A browser prints it as PDF."
        )


def check_dataset(typed: str) -> None:
    if typed.lower() == "nsd":
        raise CaiaError("nsd is fMRI, and preprocess reads EEG and MEG. Run 'caia reconstruct prepare nsd'.")
    if ("/" in typed or Path(typed).exists()) and not typed.lower().replace("_", "-").startswith(DATASET_NAMES):
        raise CaiaError(
            f"dataset cannot be '{typed}': choose from {', '.join(DATASET_NAMES)}, and give the path with --source. "
            "'caia inspect' on that path prints the whole command."
        )


def only_redraws(workspace: "Workspace") -> bool:
    return any(workspace.folders("prepared")) and not any(workspace.folders("model"))


def require_recordings(plan: "Plan") -> None:
    """Before the first 'preprocess', later stages look in its default folder. That is rarely what was meant."""
    settings, workspace = plan.preprocess_settings, plan.workspace
    has_begun = plan.choices.was_chosen("preprocess") or any(workspace.folders("pictures"))
    if has_begun or settings.images or settings.folder.exists():
        return
    start = (
        f"Start with 'caia preprocess DATASET --source FOLDER', or get data with 'caia download {settings.dataset}' "
        "or 'caia simulate'."
    )
    if only_redraws(workspace):
        raise CaiaError(
            f"{workspace.root} holds only reconstructions, which 'caia reconstruct run' brings up to date. "
            f"This command is for EEG and MEG. {start}"
        )
    raise CaiaError(f"{workspace.root} has no recordings yet, and there is no {settings.folder}. {start}")


def chosen_models(
    workspace: "Workspace",
    choices: "Choices",
    run: list[str] | None,
    subject: list[str] | None,
    for_redrawing: str = "report",
) -> list["Artifact"]:
    """The models that --run and --subject name. `for_redrawing` is the nearest command of 'caia reconstruct'."""
    from stages.pipeline.runs import find_models

    if only_redraws(workspace):
        raise CaiaError(
            f"{workspace.root} holds reconstructions, but no trained model of EEG or MEG. "
            f"Run 'caia reconstruct {for_redrawing}', or 'caia train' first."
        )
    return find_models(workspace, choices, run or [], subjects_in(subject))
