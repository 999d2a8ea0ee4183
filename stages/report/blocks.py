"""What a page is made of. A `name` is that of the files in which a block is also saved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stages.errors import CaiaError
from stages.report.spreadsheet import Rows

Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Passage:
    """Paragraphs to copy."""

    name: str
    paragraphs: Sequence[str]
    references: Sequence[str] = ()


@dataclass(frozen=True)
class Figure:
    """Made by `drawing.draw`."""

    name: str
    title: str
    caption: str
    png: bytes
    svg: bytes
    numbers: Rows


@dataclass(frozen=True)
class Table:
    """`rows` are shown, and saved as LaTeX. The CSV has `numbers`, or else the rows."""

    name: str
    title: str
    rows: Rows
    caption: str = ""
    numbers: Rows = ()
    folded: bool = False


@dataclass(frozen=True)
class Tile:
    picture: str  # a key of the gallery's pictures; any other leaves only the label
    label: str
    detail: str = ""
    marked: bool = False


@dataclass(frozen=True)
class Strip:
    """One row of a gallery. The first tile stands apart."""

    heading: str
    tiles: Sequence[Tile]
    tags: Sequence[str] = ()  # the options of the gallery's menus under which it is shown
    words: str = ""  # what the search box finds it by
    tone: Tone = "plain"


@dataclass(frozen=True)
class Gallery:
    name: str
    title: str
    caption: str
    pictures: Mapping[str, np.ndarray]  # (height, width, 3) bytes, square. Each is stored once
    strips: Sequence[Strip]
    menus: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each one's label, and its options
    search: str = ""  # the label of the search box
    numbers: Rows = ()


@dataclass(frozen=True)
class LeftOut:
    title: str
    reason: str


Block = Text | Passage | Figure | Table | Gallery | LeftOut


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Fact:
    """A headline at the top of the page."""

    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    facts: Sequence[Fact]
    sections: Sequence[Section]

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]


def or_reason(title: str, make: Callable[..., Block], *arguments: object) -> Block:
    """The block `make(title, *arguments)`, or why there is none."""
    try:
        return make(title, *arguments)
    except CaiaError as error:
        return LeftOut(title, str(error))
