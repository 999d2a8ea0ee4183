"""A sweep's table for the terminal, Markdown, LaTeX and CSV."""

import re

from tabulate import tabulate

from caia_cli.output import table
from stages.report.latex import latex_table
from stages.report.sweep_table import Summary, lines_of, notes_on
from stages.report.sweep_table import as_records as as_records


def as_text(summary: Summary) -> str:
    return "\n\n".join([summary["title"], table(lines_of(summary)), "\n".join(notes_on(summary))])


def as_markdown(summary: Summary) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text)

    lines = [{name: plain(cell) for name, cell in line.items()} for line in lines_of(summary)]
    grid = tabulate(lines, "keys", "github", disable_numparse=True)
    return "\n\n".join([f"# {plain(summary['title'])}", grid, *map(plain, notes_on(summary))]) + "\n"


def as_latex(summary: Summary) -> str:
    return latex_table(lines_of(summary), " ".join([summary["title"].rstrip(".") + ".", *notes_on(summary)]))
