"""The page itself, whatever it is about, in a real browser."""

import contextlib
import csv
import io
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stages.report.blocks import Fact, Gallery, LeftOut, Page, Passage, Section, Strip, Table, Text, Tile
from stages.report.drawing import draw, short
from stages.report.latex import latex_table
from stages.report.page import write_page
from stages.report.spreadsheet import as_csv

HOSTILE = "=1+1 '\"><img src=x onerror=alert(1)></script> $\\nope{$ {{7*7}}"
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextlib.contextmanager
def browsing(path, width=1200):
    """The open page, which must log nothing, open no dialog and ask for nothing but itself."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        tab, noise, asked = browser.new_page(viewport={"width": width, "height": 800}), [], []
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda happened: noise.append(happened))
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(path.as_uri())
        yield tab
        browser.close()
    assert noise == []
    assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]


def figure(name, label="x"):
    def plot(canvas):
        canvas.subplots().set_title(short(label, 99))

    return draw(name, label, label, [{"label": label}], "simulated data", 1, plot)


def test_names_stay_text_everywhere_and_the_filters_work(tmp_path):
    strips = [
        Strip(HOSTILE, [Tile(HOSTILE, HOSTILE, HOSTILE)], [HOSTILE if n % 3 == 0 else "other"], f"Sea_lion {n}")
        for n in range(60)
    ]
    pictures, menus = {HOSTILE: np.zeros((8, 8, 3), np.uint8)}, {"Kind": [HOSTILE, "other"]}
    blocks = [Text(HOSTILE), LeftOut(HOSTILE, HOSTILE), Passage("p", [HOSTILE], [HOSTILE]), figure("f", HOSTILE)]
    blocks += [Table("t", HOSTILE, [{HOSTILE: HOSTILE}]), Gallery("g", HOSTILE, "", pictures, strips, menus, "Word")]
    path, _ = write_page(Page(HOSTILE, HOSTILE, [Fact(HOSTILE, HOSTILE)], [Section(HOSTILE, blocks)]), tmp_path)

    assert HOSTILE in "".join(ElementTree.parse(tmp_path / "report-files/f.svg").getroot().itertext())
    with browsing(path, width=360) as tab:
        shown = tab.locator(".strip:visible")
        assert [tab.title(), *(tab.locator(each).first.inner_text() for each in ("h1", "td", "li b"))] == [HOSTILE] * 4
        assert (tab.locator("img").count(), tab.locator("script").count()) == (1, 1)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert "data:image/jpeg" in tab.locator("li i").first.evaluate("i => getComputedStyle(i).backgroundImage")
        assert shown.count() == 8
        tab.get_by_label("Kind").select_option(HOSTILE)
        tab.get_by_text("Show more").click()
        assert shown.count() == 20
        tab.get_by_label("Word").fill("sea lion 3")
        assert shown.count() == len([3, 30, 33, 36, 39])
        tab.get_by_label("Word").fill("walrus")
        assert (shown.count(), tab.locator("output").inner_text()) == (0, "nothing matches")


def test_a_new_page_removes_the_figures_of_the_last_one_and_nothing_else(tmp_path):
    def page(*names):
        return Page("", "", [], [Section("", [figure(name) for name in names])])

    write_page(page("old", "both"), tmp_path / "r.html")
    (tmp_path / "r-files/mine.png").touch()
    write_page(page("both"), tmp_path / "r.html")
    left = {path.name for path in (tmp_path / "r-files").iterdir()}
    assert left == {"both.png", "both.svg", "both.csv", "mine.png", "index.json"}


@given(st.text("=+-@\t\r\n\",' aé", min_size=1))
def test_a_spreadsheet_gets_no_formula_and_loses_no_text(text):
    for (cell,) in csv.reader(io.StringIO(as_csv([{text: text}]).decode(), newline="")):
        assert cell[0] not in "=+-@\t\r" and cell in (text, f"'{text}")


def test_latex_gets_no_command():
    written = latex_table([{"a_b": "\\input{x} 5% $y$ &\n\n#1"}], "~")
    assert r"\textbackslash{}input\{x\} 5\% \$y\$ \& \#1" in written and r"a\_b" in written
