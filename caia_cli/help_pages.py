"""Help that a newcomer can follow: commands under headings, and examples that can be pasted."""

import inspect
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import typer

from caia_cli.hints import TYPED, running
from caia_cli.mistakes import check_paths
from caia_cli.parsing import Command, Group

EXAMPLE = "Example: "
Sections = Mapping[str, Mapping[str, Callable[..., None]]]


def _write_help(text: str | None, formatter: Any) -> None:
    for paragraph in inspect.cleandoc(text or "").split("\n\n"):
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text("\b\n" * paragraph.startswith(EXAMPLE) + paragraph)  # \b stops the wrapping


class HelpfulCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[TYPED] = list(args)
        if ctx.resilient_parsing and args and args[-1].startswith("--"):
            args = args[:-1]  # completion: an option that awaits its value would hide the data set before it
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        running.context, running.choices = ctx, None
        check_paths(self.params, ctx.params)
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Arguments go first, since an option that takes a list would swallow them."""
        options, *arguments = super().collect_usage_pieces(ctx)
        return [*(argument.strip("{}") for argument in arguments), options]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_help(self.help, formatter)


class HelpfulGroup(Group):
    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_help(self.help, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Mapping[str, Any] = self.commands
        width = max(map(len, commands))
        for heading, names in groupby(commands, lambda name: commands[name].rich_help_panel):
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), commands[name].help.splitlines()[0]) for name in names])


def app_of(sections: Sections, about: str) -> typer.Typer:
    """Each command is listed under its heading, with the first line of its docstring."""
    app = typer.Typer(
        cls=HelpfulGroup,
        help=about,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for heading, commands in sections.items():
        for name, command in commands.items():
            app.command(name, cls=HelpfulCommand, rich_help_panel=heading)(command)
    return app
