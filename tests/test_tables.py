"""Trial tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata

import pytest
from helpers import array
from hypothesis import given
from hypothesis import strategies as st
from lab import PICTURES, PREPROCESS, counts, log, opened, record, showings, write

from stages.datasets.tables import Table, wanted_columns

TRIALS = log()
PLAIN = "onset,code,image\n" + "".join(f"{trial['onset']},{trial['code']},{trial['image']}\n" for trial in TRIALS)
SAVED = {
    "semicolons and decimal commas": re.sub(r"(?<=\d)\.(?=\d)", ",", PLAIN.replace(",", ";")).encode("cp1252"),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', PLAIN).encode(),
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": f"Session 1, image log\n\n{PLAIN}".replace("\n", "\n,,\n").encode(),
    "capitals and spaces": PLAIN.upper().replace(",", " , ").encode(),
    "Windows paths": re.sub(r"(\w+)/", r"C:\\Users\\lab\\stimuli\\\1\\", PLAIN).encode(),
    "accents as macOS stores them": unicodedata.normalize("NFD", PLAIN).encode(),
    "bare names": re.sub(r"\w+/|\.png", "", PLAIN).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_gives_the_same_epochs_however_it_was_saved(empty, way):
    record(opened(empty).data / "a", TRIALS)
    (empty.data / "A.CSV").write_bytes(SAVED[way])
    assert showings(empty.made(PREPROCESS)) == counts(TRIALS)


def test_spellings_of_a_concept_stay_on_one_side_of_the_split(empty):
    record(opened(empty).data / "a", TRIALS)
    names = ["Café noir", unicodedata.normalize("NFD", "café  noir"), *"abcdefghijk" * 2]
    rows = [{"code": n + 1, "image": PICTURES[n], "concept": name} for n, name in enumerate(names)]
    write(empty.data / "a.csv", rows, "code,image,concept")
    made = empty.made(PREPROCESS)
    assert {*array(made, "train_concept"), *array(made, "test_concept")} == {"café noir", *"abcdefghijk"}


@pytest.mark.parametrize("column", ["sample", "trial", "code"])
def test_whole_numbers_that_a_spreadsheet_made_decimal(empty, column):
    pictures = [f"0{24801 + number}.png" for number in range(24)]
    record(opened(empty, pictures).data / "a", TRIALS)
    rows = (f"{trial[column]}.0,{24800 + trial['code']}.0\n" for trial in TRIALS)
    (empty.data / "a.csv").write_text(f"{column},image\n{''.join(rows)}")
    assert showings(empty.made(PREPROCESS), pictures) == counts(TRIALS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"onset,image\n1,5,ant_1\n", "line 2: it has 3 cells under 2 headers"),
        (b"onset_ms;image\n1.234;ant_1\n", "line 2: onset_ms is '1.234', which may hold thousands"),
        (b"onset_ms;image\n800.5;ant_1\n1,234;ant_2\n", "line 3: onset_ms is '1,234', which may hold thousands"),
        (b"onset,image\n1.5,ant_1\n2. Mai,ant_2\n", "line 3: onset is '2. Mai', which is not a number"),
        (b'onset,image\n1.5,"ant_1\n2.5,ant_2\n', "quotes"),
        (b"onset,image,Image\n1.5,ant_1,ant_2\n", "two columns"),
        (b"onset,image\n", "no rows"),
        (b"PK\x03\x04 a workbook", "Save the sheet as CSV"),
    ],
)
def test_a_table_that_cannot_be_read_for_sure_says_why(empty, content, message):
    record(opened(empty).data / "a", TRIALS)
    (empty.data / "a.csv").write_bytes(content)
    assert message in empty.fails(PREPROCESS)


@given(
    rows=st.lists(st.tuples(st.integers(0, 10**6), st.text("abéüß ,;|\"'\\_1", max_size=9)), min_size=1, max_size=9),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Log of 3 May", "sep=;"]),
)
def test_what_is_written_is_read(tmp_path_factory, rows, delimiter, encoding, newline, title):
    onsets, names = [ms / 1000 for ms, _ in rows], [f"x{name}.png" for _, name in rows]
    cells = [str(onset).replace(".", "," if delimiter == ";" else ".") for onset in onsets]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(
        [[title]] * bool(title) + [["Onset", "Image"], *zip(cells, names, strict=True)]
    )
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = Table.read(path, wanted_columns())
    assert (table.numbers("onset").tolist(), table.text("image")) == (onsets, names)
