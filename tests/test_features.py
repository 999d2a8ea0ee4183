import shutil

import cv2
import numpy as np
import pytest
import torch
import xxhash
from baselines import clip_input, open_clip_tower
from helpers import SHARED, Project, array, first, manifest, needs_shared
from PIL import Image, ImageOps
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter

from stages.features.backbones import BACKBONES
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan
from stages.saliency.blur import ubp_blur
from stages.workspace.store import Workspace

SIMULATE = "simulate things-eeg data/things-eeg --layout nice --subjects 1 --exemplars 1 --days 2 --test-showings 1"


@pytest.fixture(scope="session")
def few_pictures(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("few"))
    project.ok(SIMULATE, "--images 2 --test-images 2")
    return project.data


@pytest.fixture
def project(empty, few_pictures):
    return empty.with_data(few_pictures)


@pytest.fixture(scope="module")
def tower():
    return open_clip_tower()


def pictures_of(project, made, size=224):
    """(rows, size, size, 3), in the artifact's order."""
    files = {xxhash.xxh3_128_hexdigest(path.read_bytes()): path for path in project.data.rglob("*.jpg")}
    return np.array([ImageOps.fit(Image.open(files[digest]), (size, size)) for digest in array(made, "picture")])


def joined(layers, grid):
    maps = [layer[..., None, None] if layer.ndim == 2 else layer for layer in layers]
    return torch.cat([torch.nn.functional.adaptive_avg_pool2d(layer, grid) for layer in maps], 1).flatten(2).mT


def assert_features(made, expected, lowest, rows=slice(None)):
    stored = array(made, "features")[rows]
    found = torch.from_numpy(stored).double().flatten(0, 1)
    assert stored.dtype == np.float16 and found.shape == expected.shape
    assert torch.cosine_similarity(found.flatten(1), expected.double().flatten(1)).min() > lowest
    assert found.norm() / expected.norm() == pytest.approx(1, abs=0.01)


@torch.no_grad()
def plain_rn50(tower, copies, stages, grid):
    pixels = clip_input(copies.reshape(-1, 3, 224, 224))
    layers = [tower.stem(pixels)]
    for layer in [tower.layer1, tower.layer2, tower.layer3, tower.layer4, tower.attnpool][: max(stages)]:
        layers.append(layer(layers[-1]))
    return joined([layers[stage] if stage else pixels for stage in stages], grid)


def blurred(picture, kernel):
    sigma = 0.3 * ((kernel - 1) / 2 - 1) + 0.8
    return np.rint(gaussian_filter(picture.astype(float), sigma, mode="mirror", radius=kernel // 2, axes=(0, 1)))


def centre_blurred(picture, kernel):
    distance = np.hypot(*np.indices((224, 224)) - 112) / (111 * 2**0.5)
    sharp = 0.5 * np.exp(-3 * np.minimum(distance, 1))[..., None]
    return np.rint(sharp * picture + (1 - sharp) * cv2.GaussianBlur(picture, (kernel, kernel), 0))


@pytest.mark.parametrize(
    ("options", "stages", "grid", "lowest"),
    [
        ("", [0, 1, 2, 3], 4, 0.999),
        ("--layer several --grid 3 --precision float32", [2, 3], 3, 0.999999),
        ("--layer stage4", [4], 4, 0.999),
        ("--layer final --precision float32", [5], 1, 0.999999),
        ("--layer final 1 --grid 2", [1, 5], 2, 0.999),
    ],
)
def test_features_match_plain_open_clip(project, tower, options, stages, grid, lowest):
    made = project.made("features", options)
    saliency = first(project.workspace, "saliency/*")
    np.testing.assert_array_equal(array(made, "picture"), array(saliency, "picture"))
    assert_features(made, plain_rn50(tower, array(saliency, "pair")[-2:], stages, grid), lowest, slice(-2, None))


@pytest.mark.parametrize(
    ("views", "blur", "kernels"),
    [
        ("original", blurred, [1]),
        ("uncertainty", centre_blurred, [45, 51]),
        ("bank", blurred, [1, 3, 9, 15, 21, 27, 33, 39, 45, 51, 57, 63]),
    ],
)
def test_each_view_is_the_published_blur(project, tower, views, blur, kernels):
    made = project.made("features --layer 1 --grid 7 --precision float32 --views", views)
    assert not list(project.workspace.glob("artifacts/saliency"))
    picture = pictures_of(project, made)[-1]
    copies = np.array([blur(picture, kernel) for kernel in kernels], np.uint8).transpose(0, 3, 1, 2)
    expected = plain_rn50(tower, copies, [1], 7)
    assert_features(made, expected, 0.999, slice(-1, None))
    distances = torch.cdist(torch.from_numpy(array(made, "features")[-1]).flatten(1).float(), expected.flatten(1))
    assert distances.argmin(1).tolist() == list(range(len(kernels)))


def test_the_centre_blur_has_ubps_pixels():
    picture = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    error = np.abs(ubp_blur(picture, 45) - centre_blurred(picture, 45))
    assert error.max() <= 1 and error.mean() < 0.005


@needs_shared
def test_the_final_embedding_of_photographs_stays_accurate(project, tower):
    for path, photograph in zip(project.data.rglob("*.jpg"), sorted(SHARED.glob("photos/*.jpg")), strict=False):
        shutil.copy(photograph, path)
    made = project.made("features --views uncertainty --layer final")
    copies = np.array([[ubp_blur(picture, kernel) for kernel in (45, 51)] for picture in pictures_of(project, made)])
    assert_features(made, plain_rn50(tower, np.moveaxis(copies, -1, 2), [5], 1), 0.999)


def test_other_views_depend_on_pictures_and_fit_but_not_on_saliency(project):
    command = "features --views original --layer 1"
    cropped = project.made(command)
    project.ok("saliency --backend spectral-residual")
    assert project.builds(command) == []
    Image.new("RGB", (90, 60), "red").save(first(project.data, "*.jpg"))
    changed = project.made(command)
    assert changed != cropped and manifest(changed)["info"]["computed"] == 1
    (project.root / "caia.toml").write_text("[preprocess]\nfit = 'pad'")
    assert not np.array_equal(array(project.made(command), "features"), array(changed, "features"))


def test_every_spelling_of_the_same_layers_has_one_key(project):
    for spellings in (
        ["", "--layer depths", "--layer Layer3 Color 1 several"],
        ["--layer 2 middle", "--layer 3,stage2"],
    ):
        assert len({project.made("features --views original", spelling) for spelling in spellings}) == 1
    assert "choose from stage1 to stage4, middle, several, depths" in project.fails("features --layer block3")
    assert "goes with a layer" in project.fails("features --layer colour")


@pytest.mark.parametrize("views", ["pair", "original"])
def test_shards_leave_only_copying_and_change_no_bit(empty, monkeypatch, views):
    monkeypatch.setattr("stages.workspace.rows.BLOCK", 4)
    empty.ok(SIMULATE, "--images 8 --test-images 2")
    whole = empty.made("features --layer 2 --views", views)
    expected = array(whole, "features")
    shutil.rmtree(whole)
    workspace = Workspace(empty.workspace)
    plan = Plan(workspace, Choices(workspace))
    steps = plan.picture_steps.feature_shards(plan.feature_settings, plan.saliency_settings, 5)
    assert [workspace.ensure(step).info["computed"] for step in reversed(steps)] == [2, 4, 4]
    monkeypatch.setattr("stages.features.build.load_backbone", None)
    assert empty.made("features --layer 2 --views", views) == whole
    assert manifest(whole)["info"]["computed"] == 0
    np.testing.assert_array_equal(array(whole, "features"), expected)


def test_a_local_copy_of_the_weights_gives_the_same_artifact(project):
    project.ok("features --layer 1")
    assert project.builds("features --layer 1 --backbone RN50 --weights", BACKBONES["RN50-quickgelu"].download()) == []


def test_local_weights_need_no_network_and_other_files_are_refused(project, monkeypatch):
    weights = load_file(BACKBONES["RN50-quickgelu"].download())
    torch.save({name: value for name, value in weights.items() if "visual" in name}, project.root / "clip.bin")
    torch.save({"visual.conv1.weight": torch.ones(1)}, project.root / "other.bin")
    (project.root / "page.safetensors").write_text("<html>")
    published = project.made("features --layer 1")

    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert "--weights FILE" in project.fails("features --grid 2")
    for name in ("other.bin", "page.safetensors"):
        assert "not a plain OpenCLIP weights file" in project.fails("features --weights", name)
    local = project.made("features --layer 1 --weights clip.bin")
    assert local != published
    np.testing.assert_array_equal(array(local, "features"), array(published, "features"))


def test_bfloat16_is_used_only_where_it_is_native(project, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": False})
    assert manifest(project.made("features --layer 1 --device cpu"))["info"]["precision"] == "float32"


def test_the_kernels_for_other_processors_give_the_same_features(project, monkeypatch):
    command = "features --layer 2 --precision float32 --device cpu"
    fused = array(project.made(command), "features")
    shutil.rmtree(project.workspace)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    np.testing.assert_allclose(array(project.made(command), "features"), fused, rtol=2e-3, atol=1e-4)
