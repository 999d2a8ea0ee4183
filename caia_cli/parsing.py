"""The places where caia's command line goes beyond typer's."""

import io
import logging
import os
import re
import sys
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from caia_cli.hints import with_own_options
from caia_cli.mistakes import advising_on_memory
from caia_cli.output import printable
from stages.errors import CaiaError

DATASET = re.compile(r"things[-_].*|bids|custom|alljoined", re.IGNORECASE)


class Command(TyperCommand):
    """Reads `--topk 1 5` as `--topk 1 --topk 5`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for param in self.params if getattr(param, "multiple", False) for name in param.opts}
        datasets = ctx.command.params[0].name == "dataset"
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("--") or word == "-h":
                option = word.partition("=")[0]
            elif datasets and DATASET.fullmatch(word):
                option = None
            elif option in lists and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)

    def invoke(self, ctx: Any) -> Any:
        with advising_on_memory(ctx):
            return super().invoke(ctx)


class _Completing(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_own_options(super().format(record))


class Group(TyperGroup):
    """Takes `--workspace` before the command too, logs to stderr, and ends bad input with one line."""

    def main(self, args: Any = None, *rest: Any, **options: Any) -> Any:
        if args is None:  # a real command line
            if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
                # Only a restart lets Python name a file with an accent. Windows and macOS never come here.
                words = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
                os.execve(sys.executable, words, os.environ | {"PYTHONUTF8": "1"})
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most letters
        return super().main(args, *rest, **options)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0].partition("=")[0] == "--workspace":
            used = 1 if "=" in args[0] else 2
            args = args[used:] + args[:used]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        log = logging.getLogger("caia")
        log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
        log.handlers[0].setFormatter(_Completing())
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except CaiaError as error:
            message = with_own_options(str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            message = f"{error.strerror or error}{place}. Fix that and run the command again; finished work is kept."
        typer.echo(f"error: {printable(' '.join(message.splitlines()))}", err=True)
        raise typer.Exit(1)
