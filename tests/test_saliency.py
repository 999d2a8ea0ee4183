import cv2
import numpy as np
import pytest
from helpers import SHARED, array, first, manifest, needs_shared
from PIL import Image
from scipy.ndimage import gaussian_filter

from stages.datasets.pictures import load_picture
from stages.datasets.things_images import ThingsImages
from stages.preprocess.settings import PreprocessSettings


def saliency_of(project, pictures, options=""):
    """The map and pair of each picture, through the command line."""
    for split in ("training_images", "test_images"):
        (project.data / split / "00001_thing").mkdir(parents=True, exist_ok=True)
    for name, (picture, saving) in pictures.items():
        picture.save(project.data / "training_images/00001_thing" / name, **saving)
    Image.new("RGB", (8, 8)).save(project.data / "test_images/00001_thing/other.png")
    made = project.made("saliency", options)
    digests = manifest(first(project.workspace, "pictures/*"))["sources"]
    rows = {name: array(made, "picture").tolist().index(digests[f"00001_thing/{name}"]) for name in pictures}
    return {name: (array(made, "saliency")[row], array(made, "pair")[row]) for name, row in rows.items()}


def scene():
    pixels = gaussian_filter(np.random.default_rng(0).uniform(0, 255, (224, 224, 3)), (1, 1, 0))
    pixels[30:70, 140:200] = (250, 240, 20)
    return pixels.astype(np.uint8)


@pytest.mark.parametrize(
    ("backend", "w0", "g", "options"),
    [("fine-grained", 0.5, 3, ""), ("spectral-residual", 0.2, 1.5, "--backend Spectral_Residual --w0 0.2 --g 1.5")],
)
def test_the_pair_follows_the_papers_equations(empty, backend, w0, g, options):
    pixels = scene()
    stored_map, pair = saliency_of(empty, {"a.png": (Image.fromarray(pixels), {})}, options)["a.png"]
    if backend == "fine-grained":
        saliency = cv2.saliency.StaticSaliencyFineGrained_create().computeSaliency(pixels[..., ::-1].copy())[1]
    else:
        saliency = cv2.saliency.StaticSaliencySpectralResidual_create().computeSaliency(pixels[..., ::-1].copy())[1]
        saliency -= saliency.min()
    saliency /= saliency.max()
    blurred = gaussian_filter(pixels.astype(float), (8, 8, 0), mode="mirror", radius=(25, 25, 0))
    distance = np.hypot(*(np.indices((224, 224)) - 112)) / (112 * 2**0.5)
    for copy, weight in zip(pair, ((1 - w0) * saliency, (1 - w0) * np.exp(-g * distance)), strict=True):
        expected = weight[..., None] * pixels + (1 - weight[..., None]) * blurred
        assert np.abs(copy.transpose(1, 2, 0) - expected).max() < 2  # OpenCV blurs in 8 bits
    assert np.abs(stored_map - 255 * saliency).max() <= 0.501


def test_every_way_to_store_a_picture_gives_the_same_pair(empty):
    colour = Image.fromarray(scene())
    grey = colour.convert("L")
    deep = np.asarray(grey).astype(np.uint16) * 257
    sideways = Image.Exif()
    sideways[0x0112] = 6
    wide, tall = Image.new("RGB", (400, 224), "red"), Image.new("RGB", (224, 300), "blue")
    wide.paste(colour, (88, 0))
    tall.paste(colour, (0, 38))
    holed, patched = colour.convert("RGBA"), colour.copy()
    holed.paste((255, 0, 0, 0), (0, 100, 90, 224))
    patched.paste((128, 128, 128), (0, 100, 90, 224))
    same = {
        "colour.png": {
            "opaque.png": (colour.convert("RGBA"), {}),
            "cmyk.tif": (colour.convert("CMYK"), {}),
            "rotated.png": (colour.rotate(90), {"exif": sideways}),
            "rotated.tif": (colour.rotate(90), {"exif": sideways}),
            "wide.png": (wide, {}),
            "TALL.PNG": (tall, {}),
        },
        "grey.png": {
            "one channel.png": (grey, {}),
            "16 bit.png": (Image.fromarray(deep), {}),
            "16 bit.tif": (Image.fromarray(deep.astype(">u2")), {}),
            "float.tif": (Image.fromarray((deep / 65535).astype(np.float32)), {}),
            "palette.gif": (grey, {}),
        },
        "patched.png": {"transparent.png": (holed, {})},
    }
    plain = {"colour.png": (colour, {}), "grey.png": (grey.convert("RGB"), {}), "patched.png": (patched, {})}
    found = saliency_of(empty, plain | {name: how for group in same.values() for name, how in group.items()})
    for reference, group in same.items():
        for name in group:
            np.testing.assert_array_equal(found[name][1], found[reference][1], err_msg=name)


def test_cmyk_jpeg_and_16_bit_colour_keep_their_colours(tmp_path):
    Image.new("CMYK", (50, 50), (0, 255, 255, 0)).save(tmp_path / "red.jpg")
    cv2.imwrite(str(tmp_path / "orange.png"), np.full((50, 50, 3), (0, 128 * 257, 65535), np.uint16))
    np.testing.assert_allclose(load_picture(tmp_path / "red.jpg", 4)[0, 0], (255, 0, 0), atol=2)
    np.testing.assert_array_equal(load_picture(tmp_path / "orange.png", 4)[0, 0], (255, 128, 0))


@pytest.mark.parametrize("backend", ["fine-grained", "spectral-residual"])
def test_a_flat_picture_has_no_saliency_and_stays_flat(empty, backend):
    flat = {f"{level}.png": (Image.new("L", (31, 57), level), {}) for level in (0, 77, 255)}
    for name, (saliency, pair) in saliency_of(empty, flat, f"--backend {backend}").items():
        assert not saliency.any()
        assert set(np.unique(pair)) == {int(name[:-4])}


@needs_shared
def test_photographs_would_take_under_3_gb_for_the_whole_set(empty):
    photos = {path.name: (Image.open(path), {"quality": "keep"}) for path in sorted(SHARED.glob("photos/*"))[::10]}
    saliency_of(empty, photos)
    (entry,) = [entry for entry in empty.json("status")["artifacts"] if entry["stage"] == "saliency"]
    assert entry["bytes"] / len(photos) * 16_740 < 3e9


@needs_shared
def test_the_real_test_pictures_are_numbered_in_their_published_order(tmp_path):
    published = (SHARED / "things-eeg2/test_images.txt").read_text().split()
    for path in [*(f"test_images/{name}" for name in reversed(published)), "training_images/00001_a/a_01b.jpg"]:
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).touch()
    assert ThingsImages(PreprocessSettings(source=tmp_path)).numbered("test").tolist() == published
