"""LaTeX in which text stays text."""

from tabulate import LATEX_ESCAPE_RULES, tabulate

from stages.report.spreadsheet import Rows

# After a row's closing \\, LaTeX would take [ and * as its options.
ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"})


def _plain(text: object) -> str:
    return " ".join(str(text).split()).translate(ESCAPES)


def latex_table(rows: Rows, caption: str) -> str:
    lines = [{_plain(name): _plain(cell) for name, cell in row.items()} for row in rows]
    grid = tabulate(lines, "keys", "latex_raw", disable_numparse=True)
    return f"\\begin{{table}}\n\\caption{{{_plain(caption)}}}\n{grid}\n\\end{{table}}\n"
