"""The two places where caia's command line goes beyond typer's."""

import logging
import re
import sys
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from stages.errors import CaiaError

DATASET = re.compile(r"things[-_].*|bids|custom|alljoined", re.IGNORECASE)
OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory")  # as PyTorch puts it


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


class Group(TyperGroup):
    """Takes `--workspace` before the command too, logs to stderr, and ends bad input with one line."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0].partition("=")[0] == "--workspace":
            used = 1 if "=" in args[0] else 2
            args = args[used:] + args[:used]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        log = logging.getLogger("caia")
        log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except CaiaError as error:
            message = str(error)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            message = f"{error.strerror or error}{place}. Fix that and run the command again; finished work is kept."
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and not OUT_OF_MEMORY.search(str(error)):
                raise
            message = "Out of memory. Use fewer channels, subjects or samples, or a smaller --batch-size."
        typer.echo(f"error: {' '.join(message.splitlines())}", err=True)
        raise typer.Exit(1)
