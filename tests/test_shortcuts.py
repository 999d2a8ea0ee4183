import shutil

import cv2
import numpy as np
import pytest
import torch
from baselines import clip_input, open_clip_tower
from helpers import SHARED, Project, array, first, manifest, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

from stages.convolution import Convolution
from stages.saliency.fine_grained import centre_surround

needs_int8 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs an x86 processor")


def with_pictures(project, pictures):
    for at, picture in enumerate(pictures):
        folder = project.data / ("training_images" if at else "test_images") / "00001_thing"
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{at}.png")
    return project


def textures(count):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(count, 224, 224, 3)), (0, 6, 6, 0))
    return [Image.fromarray((128 + 1000 * each).clip(0, 255).astype(np.uint8)) for each in noise]


def features(project, options):
    return torch.from_numpy(array(project.made("features --device cpu", options), "features")).float()


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    pictures = map(Image.open, sorted(SHARED.glob("photos/*.jpg"))[-8:])
    project = with_pictures(Project(tmp_path_factory.mktemp("photographs")), pictures)
    return project, features(project, "--precision float32")


@needs_shared
@pytest.mark.parametrize(("precision", "mean", "lowest"), [("auto", 0.998, 0.99), ("int8", 0.985, 0.94)])
def test_rounding_keeps_what_tells_photographs_apart(photographs, precision, mean, lowest):
    project, exact = photographs
    found = features(project, f"--precision {precision}")
    cosines = torch.cosine_similarity(found - exact.mean(0), exact - exact.mean(0), -1)
    assert cosines.mean() > mean and cosines.min() > lowest


@needs_int8
def test_an_int8_row_depends_on_its_picture_alone(empty):
    command, pictures = "features --device cpu --precision int8 --layer 1 2 --size 64", textures(3)
    few = with_pictures(empty, pictures[:2]).made(command)
    assert manifest(few)["info"]["precision"] == "int8"
    rows = dict(zip(array(few, "picture"), array(few, "features"), strict=True))
    shutil.rmtree(empty.workspace)
    loud = Image.fromarray(np.random.default_rng(0).integers(0, 2, (28, 28, 3), np.uint8) * 255)
    more = with_pictures(empty, [*pictures, loud]).made(command)
    for digest, row in rows.items():
        np.testing.assert_array_equal(array(more, "features")[array(more, "picture") == digest][0], row)


def test_rows_of_another_precision_are_never_copied(empty, monkeypatch):
    monkeypatch.setattr("stages.features.loading.has_native_bfloat16", lambda _: True)
    with_pictures(empty, textures(2))
    made = [manifest(empty.made("features --device cpu --precision", asked))["info"] for asked in ("auto", "float32")]
    assert [(info["precision"], info["computed"]) for info in made] == [("bfloat16", 2), ("float32", 2)]


def test_a_smaller_input_equals_the_plain_network_on_shrunk_views(empty):
    found = features(with_pictures(empty, textures(2)), "--layer 1 --size 112 --precision float32").flatten(0, 1)
    planes = array(empty.made("saliency"), "pair").reshape(-1, 224, 224).astype(np.float32)
    shrunk = np.array([Image.fromarray(plane).resize((112, 112), Image.Resampling.BICUBIC) for plane in planes])
    tower = open_clip_tower()
    with torch.no_grad():
        maps = tower.layer1(tower.stem(clip_input(shrunk.reshape(-1, 3, 112, 112))))
    torch.testing.assert_close(found, nn.functional.adaptive_avg_pool2d(maps, 4).flatten(2).mT, rtol=2e-3, atol=1e-3)


def test_shortcuts_enter_the_key_only_when_used_and_are_refused_where_they_cannot_work(empty):
    with_pictures(empty, textures(2))
    assert empty.made("features --layer 1 --size 224") == empty.made("features --layer 1")
    assert "--size 160 works only with RN50 up to stage3" in empty.fails("features --size 160 --layer final")
    assert "--precision int8 works only with RN50" in empty.fails("features --precision int8 --layer stage4")
    assert "multiple of 16" in empty.fails("features --size 100")


def test_without_the_kernels_int8_falls_back_and_says_so(empty, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    report = with_pictures(empty, textures(2)).json("features --device cpu --precision int8 --layer 1 --size 64")
    assert report["artifacts"][0]["precision"] == "float32"


def test_an_exported_model_keeps_its_shortcuts(empty):
    simulate = "simulate custom data/custom --subjects 1 --images 20 --exemplars 1 --test-images 2 --days 1"
    empty.ok(simulate, "--test-showings 2 --layout fif")
    empty.ok("preprocess custom")
    trained_on = manifest(empty.made("features --precision int8 --size 64 --layer 1"))["info"]["recipe"]
    empty.ok("train --epochs 1")
    empty.ok("export-model")
    with_pictures(empty, textures(2))
    empty.ok("decode caia-model", first(empty.root, "day1_test*.fif"), "--gallery", empty.data)
    recipes = [manifest(folder)["info"]["recipe"] for folder in empty.workspace.glob("artifacts/features/*")]
    assert len(recipes) == 4 and recipes.count(trained_on) == 2
    assert {(recipe["size"], recipe["precision"]) for recipe in recipes} == {(64, trained_on["precision"])}


@given(st.integers(0, 2**32 - 1))
def test_rounding_to_bfloat16_keeps_the_output_for_typical_inputs(seed):
    torch.manual_seed(seed)
    plain, typical = nn.Conv2d(64, 32, 1), torch.rand(64)
    nn.init.normal_(plain.bias, std=3)
    layer = Convolution(plain.eval(), nn.BatchNorm2d(32, eps=1e-12).eval())
    layer.round_to_bfloat16(typical)

    def output(convolution, rounded=torch.float32):
        return convolution.weight.to(rounded).float().flatten(1) @ typical + convolution.bias.to(rounded).float()

    naive = output(plain, torch.bfloat16) - output(plain)
    assert (output(layer.folded) - output(plain)).norm() < naive.norm() / 10


@given(st.integers(0, 2**32 - 1), st.integers(16, 224), st.integers(16, 224), st.sampled_from([1, 3, 9]))
def test_fine_grained_saliency_equals_opencvs(seed, height, width, grain):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // grain + 1, width // grain + 1), np.uint8)
    grey = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_NEAREST)
    expected = cv2.saliency.StaticSaliencyFineGrained.create().computeSaliency(grey)[1]
    np.testing.assert_array_equal(centre_surround(grey), expected)
