"""A page as one HTML file that needs nothing else, and its figures and tables as files beside it."""

import base64
import hashlib
import io
import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from stages.report.blocks import Block, Figure, Gallery, Page, Passage, Table
from stages.report.latex import latex_table
from stages.report.spreadsheet import as_csv, columns_of
from stages.workspace.outputs import Outputs

LISTING = "index.json"
LARGEST_PNG = 400_000  # bytes, above which a figure holds photographs, and the page takes it as JPEG
LARGEST_DOWNLOAD = 100_000  # bytes of a CSV that the page itself offers


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _as_jpeg(picture: Image.Image, quality: int) -> str:
    stored = io.BytesIO()
    picture.convert("RGB").save(stored, "JPEG", quality=quality, optimize=True)
    return f"data:image/jpeg;base64,{_base64(stored.getvalue())}"


def _inline(png: bytes) -> str:
    return (
        _as_jpeg(Image.open(io.BytesIO(png)), 92) if len(png) > LARGEST_PNG else f"data:image/png;base64,{_base64(png)}"
    )


def _files_of(block: Block) -> Iterator[tuple[str, bytes]]:
    if isinstance(block, Figure):
        yield from ((f"{block.name}.png", block.png), (f"{block.name}.svg", block.svg))
    if isinstance(block, Figure | Gallery) and block.numbers:
        yield f"{block.name}.csv", as_csv(block.numbers)
    if isinstance(block, Table):
        yield f"{block.name}.csv", as_csv(block.numbers or block.rows)
        yield f"{block.name}.tex", latex_table(block.rows, f"{block.title.rstrip('.')}. {block.caption}").encode()
    if isinstance(block, Passage):
        yield f"{block.name}.txt", ("\n\n".join([*block.paragraphs, *block.references]) + "\n").encode()


def _html(page: Page, saved: dict[str, bytes]) -> str:
    pictures = {
        (block.name, key): picture
        for block in page.blocks
        if isinstance(block, Gallery)
        for key, picture in block.pictures.items()
    }
    classes = {key: f"p{number}" for number, key in enumerate(pictures)}
    style, script = (
        files(__package__).joinpath("templates", name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    style += "".join(
        f".{classes[key]}{{background-image:url({_as_jpeg(Image.fromarray(picture), 80)})}}\n"
        for key, picture in pictures.items()
    )
    # The browser runs this style and this script, and loads nothing.
    allowed = (f"'sha256-{_base64(hashlib.sha256(text.encode()).digest())}'" for text in (style, script))
    policy = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; style-src {}; script-src {}"
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "base64": _base64,
        "inline": _inline,
        "columns": columns_of,
        "kind": lambda block: type(block).__name__,
    }
    downloads = {name: each for name, each in saved.items() if name.endswith(".csv") and len(each) <= LARGEST_DOWNLOAD}
    return templates.get_template("page.html").render(
        page=page, style=style, script=script, policy=policy.format(*allowed), classes=classes, downloads=downloads
    )


def _places(out: Path) -> tuple[Path, str]:
    """The HTML file, and the name of the folder beside it. `out` is a folder, or a name that ends in .html."""
    path = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    return path, f"{path.stem}-files"


def require_room_for_page(out: Path, outputs: Outputs) -> None:
    path, folder = _places(out)
    outputs.require_room(path.parent, [path.name, f"{folder}/{LISTING}", *outputs.written_in(path.parent, folder)])


def write_page(page: Page, out: Path, outputs: Outputs | None = None) -> tuple[Path, list[Path]]:
    """The HTML file, and the files beside it. An earlier page's figures go, lest they pass for this one's."""
    (path, folder), outputs = _places(out), outputs or Outputs()
    saved = dict(file for block in page.blocks for file in _files_of(block))
    beside = saved | {LISTING: json.dumps(sorted(saved), indent=1).encode()}
    files = {f"{folder}/{name}": content for name, content in beside.items()} | {path.name: _html(page, saved).encode()}
    outputs.write(path.parent, files, outdated=outputs.written_in(path.parent, folder))
    return path, [path.parent / folder / name for name in saved]
