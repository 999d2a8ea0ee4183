"""Small files that stand for huge things."""

import gzip
import io
import pickle
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from stages.datasets import pickles
from stages.datasets.download.remote import escapes
from stages.datasets.fmri.containers import variables_in
from stages.datasets.pictures import load_picture
from stages.datasets.stored import open_npy
from stages.datasets.tables import Table, wanted_columns
from stages.errors import CaiaError


def laughs():
    value = ["ha"]
    for _ in range(12):
        value = [value] * 200
    return value


def holds_itself():
    (value := []).append(value)
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [(laughs, "far more"), (holds_itself, "too deeply"), (lambda: ["x" * 10**5] * 10**4, "far more")],
)
def test_a_pickle_that_multiplies_itself(tmp_path, value, message):
    (tmp_path / "a.npy").write_bytes(pickle.dumps({"ch_names": value()}))
    with pytest.raises(CaiaError, match=message):
        pickles.read_dictionary(tmp_path / "a.npy")


def test_a_pickle_of_endless_steps_or_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "MOST_STEPS", 1000)
    monkeypatch.setattr(pickles, "MOST_REPEATED", 1000)
    copies = b"c_codecs\nencode\nq\x00X\xe8\x03\0\0" + b"x" * 1000 + b"N\x86q\x01" + b"h\x00h\x01R" * 9
    for body, message in ((b"]" * 2000, "1,000 parts"), (copies, "far more")):
        (tmp_path / "a.npy").write_bytes(b"\x80\x02" + body + b"}.")
        with pytest.raises(CaiaError, match=message):
            pickles.read_dictionary(tmp_path / "a.npy")


@pytest.mark.parametrize("shape", [(10**6, 10**6), (10**30, 2), (-1, 5), (2**40, 2**40, 0)])
def test_an_absurd_shape(tmp_path, shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    (tmp_path / "a.npy").write_bytes(file.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", file.getvalue())
    for name in ("a.npy", "a.npz"):
        with pytest.raises(CaiaError, match=name):
            variables_in(tmp_path / name)[0].as_rows()
    with pytest.raises(CaiaError, match=r"a\.npy"):
        open_npy(tmp_path / "a.npy")


@pytest.mark.parametrize("text", ["image\n" + "a\n" * 3 * 10**6, "image" + ",x" * 20000 + "\na" * 10**4], ids=len)
def test_a_table_of_too_many_lines_or_cells(tmp_path, text):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    with pytest.raises(CaiaError, match="2,000,000 lines or 30,000,000 cells"):
        Table.read(tmp_path / "a.csv.gz", wanted_columns())


@pytest.mark.parametrize("size", [(9000, 9000), (5000, 1), (10**6, 10**6)])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, size):
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    png = file.getvalue()
    header = b"IHDR" + struct.pack(">II", *size) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(CaiaError, match="pixels"):
        load_picture(tmp_path / "a.png", 224, "pad")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 2**21, "larger than 1 MB"),
        ('[preprocess]\nsource = "a\\u0000"', "no usable path"),
        (f"[cross.train]\nepochs = {list(range(1, 99))}\nwidth = {list(range(1, 99))}", "9,604 rows"),
    ],
    ids=len,
)
def test_a_settings_file_beyond_reason(empty, text, message):
    (empty.root / "a.toml").write_text(text)
    assert message in empty.fails("sweep a.toml")


def test_a_matlab_file_with_an_unknown_type_of_data_does_not_reach_scipy(tmp_path):
    savemat(file := io.BytesIO(), {"x": np.ones((2, 3))})
    (tmp_path / "a.mat").write_bytes(file.getvalue().replace(struct.pack("<II", 9, 48), struct.pack("<II", 19, 48)))
    with pytest.raises(CaiaError, match="damaged"):
        variables_in(tmp_path / "a.mat")[0].as_rows()


def test_an_archive_cannot_name_a_device_of_windows():
    assert all(map(escapes, ["a/NUL", "con.jpg", "a/COM1.txt", "a/b.jpg:stream"]))
    assert not any(map(escapes, ["a/cone.jpg", "console/nul_01.jpg"]))
