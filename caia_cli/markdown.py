"""A table as Markdown in which text stays text."""

import re
from collections.abc import Mapping, Sequence

from tabulate import tabulate


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text)


def markdown_table(title: str, lines: Sequence[Mapping[str, str]], notes: Sequence[str]) -> str:
    cells = [{name: _plain(cell) for name, cell in line.items()} for line in lines]
    grid = tabulate(cells, "keys", "github", disable_numparse=True)
    return "\n\n".join([f"# {_plain(title)}", grid, *map(_plain, notes)]) + "\n"
