import numpy as np
import pytest
import tifffile
from helpers import array
from pictured import scenes
from PIL import Image

from stages.datasets.pictures import open_picture
from stages.errors import CaiaError
from stages.pipeline.digesting import picture_digests
from stages.workspace.store import Workspace

GREY = scenes(1, (24, 32))[0, ..., 0].astype(float)
LOOKS = {"full": GREY, "dark": GREY // 18, "faint": 110 + GREY // 12, "bright": 200 + GREY // 5}
SCALES = [
    *[("u1", 0, 255), ("i1", -128, 127), ("u2", 0, 255), ("u2", 0, 4095), ("u2", 0, 4080), ("u2", 0, 65535)],
    *[("i2", 0, 255), ("i2", 0, 32767), ("i2", -32768, 32767), ("i4", 0, 255), ("i4", 0, 65535)],
    *[("u4", 0, 2**32 - 1), ("i4", -(2**31), 2**31 - 1), ("i8", 0, 255)],
    *[("f4", 0, 1), ("f4", 0, 255), ("f4", 0, 65535), ("f8", 0, 1), ("f8", 0, 255)],
]


def stored(shades, kind, black, white):
    values = black + shades * (white - black) / 255
    return (values if kind[0] == "f" else np.rint(values)).astype(kind)


@pytest.mark.parametrize(("kind", "black", "white"), SCALES)
def test_a_grey_tiff_loads_as_the_picture_it_shows(tmp_path, kind, black, white):
    ways = [{}, {"byteorder": ">", "compression": "zlib"}, *[{"photometric": "miniswhite"}] * (kind != "i1")]
    for name, shades in LOOKS.items():
        for way in ways:
            tifffile.imwrite(tmp_path / "a.tif", stored(shades, kind, black, white), **way)
            expected = 255 - shades if "photometric" in way else shades
            loaded = np.asarray(open_picture(tmp_path / "a.tif"))[..., 1]
            np.testing.assert_allclose(loaded, expected, atol=1, err_msg=f"{name} {way}")


def test_one_bit_and_a_png_of_12_bits(tmp_path):
    Image.fromarray(GREY > 127).save(tmp_path / "a.tif")
    Image.fromarray(stored(GREY, "u2", 0, 4095)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(np.asarray(open_picture(tmp_path / "a.tif"))[..., 0], 255 * (GREY > 127))
    np.testing.assert_array_equal(np.asarray(open_picture(tmp_path / "a.png"))[..., 0], GREY)


@pytest.mark.parametrize(
    "values",
    [GREY / 128 - 1, GREY / 25, np.where(GREY > 99, np.nan, 0.5), np.uint16(GREY * 3), np.int16(GREY * 8 - 1000)],
    ids=["centred", "0 to 10", "NaN", "10 or 12 bits", "signed"],
)
def test_an_unknown_range_is_refused_by_name(tmp_path, values):
    tifffile.imwrite(tmp_path / "odd.tif", values)
    with pytest.raises(CaiaError, match=r"odd\.tif holds .* cannot be known"):
        open_picture(tmp_path / "odd.tif")


def test_only_pictures_that_were_read_wrongly_get_another_digest(tmp_path):
    kinds = {"bytes": ("u1", 255), "deep": ("u2", 65535), "float": ("f4", 1), "12": ("u2", 4095), "255": ("f4", 255)}
    files, workspace = {name: tmp_path / f"{name}.tif" for name in kinds}, Workspace(tmp_path)
    for name, (kind, white) in kinds.items():
        tifffile.imwrite(files[name], stored(GREY, kind, 0, white))
    plain, used = workspace.digests.of(files), picture_digests(workspace, files)
    assert [name for name in files if plain[name] != used[name]] == ["12", "255"]


def test_reconstruct_reads_a_folder_of_deep_pictures(empty):
    shades = scenes(8)[..., 0]
    (empty.root / "stimuli").mkdir()
    for number, each in enumerate(shades):
        tifffile.imwrite(empty.root / f"stimuli/{number}.tif", each.astype(float))
    np.save(empty.root / "betas.npy", np.random.default_rng(0).normal(size=(8, 5)))
    made = empty.made("reconstruct prepare --source betas.npy --images stimuli")
    rows = [int(name[-5]) for name in array(made, "test_image")]
    np.testing.assert_array_equal(array(made, "test_full")[..., 0], shades[rows])
