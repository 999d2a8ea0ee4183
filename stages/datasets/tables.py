"""Reads a CSV or TSV of trials, as people and spreadsheets save one."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from stages.datasets.folders import require_downloaded
from stages.errors import CaiaError, a_few

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
MAX_BYTES = 256 << 20
MOST_LINES, MOST_CELLS = 2_000_000, 30_000_000
HEAD_BYTES, HEAD_LINES = 1 << 16, 50
DELIMITERS = "\t,;|"
BLANKS = frozenset(["", "n/a", "na", "nan", "none", "null", "#n/a", "-"])
# The headers of each role, best first, in the spelling of `header_key`.
HEADERS = {
    "image": "image stimfile imagepath imagefile imagename picture stimulusfile stimulus stim img filepath "
    "filename file",
    "onset": "onset onsets onsetsec onsetseconds onsetms onsetsamples onsettime time times timesec timems",
    "sample": "sample samples onsetsample",
    "trial": "trial trialnumber trialnr trialno trialindex epoch",
    "code": "code eventcode eventid trigger triggercode marker event value",
    "concept": "concept object class category",
    "split": "split set partition",
    "recording": "recording recordingfile eegfile megfile file filename",
    "subject": "subject participant participantid subjectid sub",
    "day": "day session ses",
    "run": "run",
}
Wanted = Mapping[str, Sequence[str]]  # the headers that each role may have


def header_key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def named_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    """From the user's ROLE=HEADER."""
    return {role.strip().lower(): [header_key(name)] for role, name in (column.split("=", 1) for column in columns)}


def wanted_columns(columns: Iterable[str] = ()) -> dict[str, list[str]]:
    """Those that the user named, then the usual headers of the other roles."""
    named = named_columns(columns)
    return named | {role: headers.split() for role, headers in HEADERS.items() if role not in named}


def _roles(header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    keys = [header_key(cell) for cell in header]
    roles: dict[str, int] = {}
    for role, names in wanted.items():
        free = (keys.index(name) for name in names if name in keys)
        if (column := next((column for column in free if column not in roles.values()), None)) is not None:
            roles[role] = column
    return roles


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    require_downloaded([path])
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise CaiaError(f"{path} is not a whole gzip file. Download or copy it again.") from None
    if len(content) > MAX_BYTES:
        raise CaiaError(f"{path} is larger than {MAX_BYTES >> 20} MB. Give each recording a table of its own.")
    if not content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        if b"\0" not in content:
            with suppress(UnicodeDecodeError):  # a guess may take UTF-8 with few accents for something else
                return content.decode("utf-8-sig")
        if decoded := from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.1).best():
            return str(decoded)
    raise CaiaError(f"{path} is not a text file. Save the sheet as CSV in UTF-8.")


def _find_header(text: str, wanted: Wanted) -> tuple[int, str, list[str]]:
    """The line and the delimiter that give the most known headers. Any lines above it are a title."""
    lines = islice(io.StringIO(text[:HEAD_BYTES], newline=""), HEAD_LINES)
    options = [
        (number, delimiter, next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    ]

    def merit(option: tuple[int, str, list[str]]) -> tuple[int, int]:
        return len(_roles(option[2], wanted)), sum(map(bool, option[2]))

    return max(options, key=merit, default=(0, ",", []))


def has_column(path: Path, role: str, wanted: Wanted) -> bool:
    return role in _roles(_find_header(_text(path), wanted)[2], wanted)


@dataclass(frozen=True)
class Table:
    path: Path
    header: Sequence[str]
    roles: Mapping[str, int]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]  # where each row is in the file
    delimiter: str = "\t"

    @classmethod
    def read(cls, path: Path, wanted: Wanted) -> Self:
        text = _text(path)
        above, delimiter, header = _find_header(text, wanted)
        count = max(text.count("\n"), text.count("\r"))
        if count > MOST_LINES or max(count * len(header), text.count(delimiter)) > MOST_CELLS:
            raise CaiaError(
                f"{path} has over {MOST_LINES:,} lines or {MOST_CELLS:,} cells. Give each recording a table of its own."
            )
        body = islice(io.StringIO(text, newline=""), above + 1, None)
        reader, rows, lines = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True), [], []
        try:
            for row in reader:
                if row == header or not "".join(row).strip():  # joined tables repeat their header
                    continue
                if "".join(row[len(header) :]).strip():
                    raise csv.Error(f"it has {len(row)} cells under {len(header)} headers, as decimal commas cause")
                rows.append(row + [""] * (len(header) - len(row)))
                lines.append(above + 1 + reader.line_num)
        except csv.Error as error:
            raise CaiaError(
                f"Cannot read {path}, line {above + 1 + reader.line_num}: {error}. Fix that line or its quotes."
            ) from None
        table = cls(path, header, _roles(header, wanted), rows, lines, delimiter)
        keys = [header_key(cell) for cell in header]
        for column in table.roles.values():
            if keys.count(keys[column]) > 1:
                raise CaiaError(f"{path} has two columns called '{header[column]}'. Rename one.")
        return table

    @classmethod
    def of_metadata(cls, path: Path, frame: Any, wanted: Wanted) -> Self:
        """From the data frame of MNE epochs."""
        header = [str(name) for name in frame.columns]
        roles = _roles(header, wanted)
        cells = frame.iloc[:, list(roles.values())].to_numpy(object).astype(str).tolist()
        names = list(dict.fromkeys([*(header[column] for column in roles.values()), *header]))
        return cls(path, names, {role: at for at, role in enumerate(roles)}, cells, range(1, len(cells) + 1))

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, kept: Iterable[bool]) -> Self:
        rows = np.flatnonzero(list(kept)).tolist()
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def emptied(self, role: str, rows: Iterable[bool]) -> Self:
        """Return the table with that column empty in these rows."""
        column = self.roles[role]
        changed = zip(self.rows, rows, strict=True)
        return replace(self, rows=[[*row[:column], "", *row[column + 1 :]] if empty else row for row, empty in changed])

    def with_roles(self, wanted: Wanted) -> Self:
        """Return the table with further roles, which may share a column with those that it has."""
        return replace(self, roles={**self.roles, **_roles(self.header, wanted)})

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self:
                raise CaiaError(
                    f"{self.path} has no {role} column, only: {a_few(self.header, 25) or 'nothing'}. "
                    f"Call one '{role}', or point it out with --columns {role}=HEADER."
                )

    def name_of(self, role: str) -> str:
        return self.header[self.roles[role]].strip()

    def text(self, role: str) -> list[str]:
        """A column, with '' for every way to write nothing."""
        if role not in self:
            return [""] * len(self)
        column = self.roles[role]
        cells = (row[column].strip() for row in self.rows)
        return ["" if cell.lower() in BLANKS else cell for cell in cells]

    def filled(self, role: str) -> list[str]:
        """A column in which all rows with a picture have a value, or none. Merged cells leave it half empty."""
        cells = self.text(role)
        rows = [row for row, image in enumerate(self.text("image")) if image]
        blank = [row for row in rows if not cells[row]]
        if 0 < len(blank) < len(rows):
            raise self.refuse(blank[0], role, "but other rows have one. Fill it in, or remove the column.")
        return cells

    def refuse(self, row: int, role: str, problem: str) -> CaiaError:
        cell = self.rows[row][self.roles[role]].strip()
        return CaiaError(f"{self.path}, line {self.lines[row]}: {self.name_of(role)} is '{cell}', {problem}")

    def numbers(self, role: str, large: bool = False, needed: np.ndarray | None = None) -> np.ndarray:
        """A column of numbers. In one of `large` numbers, 1,234 and 1.234 may both mean thousands.

        A row that is not `needed` gives NaN if it holds no number.
        """
        cells, values = self.text(role), np.empty(len(self))
        marks = ",." if large else "," if self.delimiter == "," or any("." in cell for cell in cells) else ""
        for mark in marks:
            marked = [row for row, cell in enumerate(cells) if mark in cell]
            if marked and all(re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+(?:[.,]\d+)?", cells[row]) for row in marked):
                raise self.refuse(marked[0], role, "which may hold thousands or decimals. Write it as 1234 or 1234.5.")
        for row, cell in enumerate(cells):
            try:
                values[row] = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
            except ValueError:
                values[row] = math.nan
        unreadable = ~(np.abs(values) < 1e15)
        if len(wrong := np.flatnonzero(unreadable if needed is None else unreadable & needed)):
            raise self.refuse(int(wrong[0]), role, "which is not a number. Correct it, or empty that row's image.")
        return np.where(unreadable, np.nan, values)

    def whole_numbers(self, role: str) -> np.ndarray:
        values = self.numbers(role, large=True)
        if len(broken := np.flatnonzero(values % 1)):
            raise self.refuse(int(broken[0]), role, "which is not a whole number. Check the column's unit.")
        return values.astype(int)
