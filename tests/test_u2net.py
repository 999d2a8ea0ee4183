import hashlib
import os
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import array, manifest
from PIL import Image
from safetensors.torch import save_file
from test_saliency import saliency_of, scene

from stages.errors import CaiaError
from stages.features.backbones import BACKBONES
from stages.saliency.backends import U2NET
from stages.saliency.network import FULL, SMALL, U2Net

LOCAL = "--backend u2net --weights small.pth"
# What the authors' model/u2net.py gives for `scene` under `seeded_weights`: the 8-bit map's mean in each 4 x 4 cell.
AUTHORS_MAPS = {
    "full": [
        142.3,
        180.1,
        162.9,
        168.4,
        167.2,
        222.5,
        199.8,
        198.3,
        173.3,
        228.9,
        224.3,
        220.4,
        166.8,
        216.2,
        213.5,
        210.3,
    ],
    "small": [
        89.8,
        104.5,
        109.8,
        148.1,
        99.3,
        114.1,
        121.0,
        164.5,
        94.0,
        107.3,
        99.8,
        148.0,
        94.7,
        107.3,
        108.3,
        149.3,
    ],
}


def shapes(widths):
    with torch.device("meta"):
        return {name: value.shape for name, value in U2Net(widths).state_dict().items() if value.ndim}


def seeded_weights(shape_of):
    """Each tensor depends on its name alone, so another implementation can be given the same ones."""
    weights = {}
    for name, shape in shape_of.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) == 4:
            values *= (3.5 / np.prod(shape[1:])) ** 0.5
        else:
            values = values / 4 + name.endswith(("running_var", "bn_s1.weight"))
        weights[name] = torch.from_numpy(values).float()
    return weights


def red_detector(gain=1.0):
    """Weights that pass the red channel along the outermost shortcuts: the logit is gain * relu(normalised red)."""
    weights = {name: torch.zeros(shape) for name, shape in shapes(SMALL).items()}
    for name, value in weights.items():
        value += name.endswith(("running_var", "bn_s1.weight"))
    weights["stage1.rebnconvin.conv_s1.weight"][0, 0, 1, 1] = 1
    weights["stage1d.rebnconvin.conv_s1.weight"][0, 64, 1, 1] = 1
    weights["side1.weight"][0, 0, 1, 1] = 1
    weights["outconv.weight"][0, 0] = gain
    return weights


def save(weights, path):
    torch.save(weights, path, _use_new_zipfile_serialization=False)  # the format of the published files


def stripes(*reds):
    pixels = np.zeros((224, 224, 3), np.uint8)
    pixels[..., 0] = np.repeat(reds, 224 // len(reds))
    return Image.fromarray(pixels), {}


@pytest.fixture
def project(empty):
    """Three pictures, and the red detector as small.pth."""
    save(red_detector(), empty.root / "small.pth")
    saliency_of(empty, {"a.png": stripes(0, 255), "b.png": stripes(255, 0)})
    return empty


def hub_gives(monkeypatch, path):
    def download(*arguments, **options):
        if not path:
            raise ConnectionError
        return path

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)


@pytest.mark.parametrize(("widths", "count"), [(FULL, 44_009_869), (SMALL, 1_131_181)])
def test_the_networks_have_as_many_parameters_as_the_authors(widths, count):
    assert sum(shape.numel() for name, shape in shapes(widths).items() if "running" not in name) == count


@pytest.mark.parametrize(
    ("size", "processor", "tolerance"),
    [("full", {"avx2": True}, 0.1), ("small", {"neon": True}, 0.1), ("small", {}, 2)],
)
def test_maps_match_the_authors_network(empty, monkeypatch, size, processor, tolerance):
    if processor:  # neither has bfloat16
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: processor)
    save(seeded_weights(shapes(FULL if size == "full" else SMALL)), empty.root / "weights")
    pictures = {"a.png": (Image.fromarray(scene()), {})}
    saliency, _ = saliency_of(empty, pictures, "--backend u2net --weights weights --device cpu")["a.png"]
    np.testing.assert_allclose(saliency.reshape(4, 56, 4, 56).mean((1, 3)).ravel(), AUTHORS_MAPS[size], atol=tolerance)


def test_hand_made_weights_give_the_map_worked_out_by_hand(empty):
    save_file(red_detector(), empty.root / "small.pth")  # safetensors, whatever it is called
    reds = np.array([0, 110, 150, 200])
    picture = np.zeros((224, 224, 3), np.uint8)
    picture[..., 0] = np.interp(np.arange(224), [20, 40, 80, 100, 130, 150], reds.repeat(2)[1:-1]).round()
    flat = {f"{name}.png": (Image.new("RGB", (31, 57), name), {}) for name in ("black", "red")}
    found = saliency_of(empty, {"a.png": (Image.fromarray(picture), {}), **flat}, LOCAL)
    probability = 1 / (1 + np.exp(-np.maximum((reds / 200 - 0.485) / 0.229, 0)))
    expected = 255 * (probability - 0.5) / (probability.max() - 0.5)
    np.testing.assert_allclose(found["a.png"][0][100, [5, 60, 115, 200]], expected, atol=2)
    assert not found["black.png"][0].any() and not found["red.png"][0].any()


def test_a_map_does_not_depend_on_the_other_pictures(empty):
    save(seeded_weights(shapes(SMALL)), empty.root / "small.pth")
    picture = {"a.png": (Image.fromarray(scene() // 2), {})}
    alone = saliency_of(empty, picture, LOCAL)["a.png"][0]
    empty.ok("clean --all --yes")
    among = saliency_of(empty, picture | {"b.png": stripes(0, 255), "c.png": stripes(9, 3)}, LOCAL)["a.png"][0]
    assert alone.max() == 255 and alone.min() == 0
    np.testing.assert_array_equal(among, alone)


def test_keys_and_reused_rows_follow_the_content_of_the_weights(project):
    features = "features --layer 1"
    before, features_before = project.made("saliency", LOCAL), project.made(features)
    (project.root / "small.pth").rename(project.root / "moved.pth")
    assert project.builds("saliency --backend u2net --weights moved.pth") == []
    stripes(0, 200)[0].save(project.data / "test_images/00001_thing/new.png")
    assert project.json("saliency --backend u2net --weights moved.pth")["artifacts"][0]["computed"] == 1
    save(red_detector(-1), project.root / "moved.pth")
    after, features_after = project.made("saliency --backend u2net --weights moved.pth"), project.made(features)
    assert after != before and features_after != features_before
    assert manifest(after)["info"]["computed"] == manifest(features_after)["info"]["computed"] == 4


def test_work_goes_on_without_torch_or_the_weights_files(project):
    (project.root / "clip").write_bytes(BACKBONES["RN50-quickgelu"].download().read_bytes())
    project.ok("saliency", LOCAL)
    project.ok("features --layer 1 --weights clip")
    for name in ("small.pth", "clip"):
        (project.root / name).unlink()
    assert project.builds("features --layer 1 --weights clip") == []
    with project.start("saliency", LOCAL, python=["-X", "importtime"]) as process:
        _, log = process.communicate()
    assert process.returncode == 0 and "up to date" in log
    assert not {"torch", "cv2"} & {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "small.pth is needed again" in project.fails("saliency --w0 0.1", LOCAL)


def test_a_download_is_verified_and_a_local_copy_gives_the_same_artifact(project, monkeypatch):
    hub_gives(monkeypatch, None)
    error = project.fails("saliency --backend u2net")
    assert "Cannot download" in error and "xuebinqin/U-2-Net" in error and "--weights FILE" in error
    hub_gives(monkeypatch, project.root / "small.pth")
    assert "not the published weights" in project.fails("saliency --backend u2net")
    stand_in = replace(U2NET, digest=hashlib.sha256((project.root / "small.pth").read_bytes()).hexdigest())
    for module in ("pipeline.picture_steps", "saliency.u2net"):
        monkeypatch.setattr(f"stages.{module}.U2NET", stand_in)
    downloaded = project.made("saliency --backend u2net")
    assert array(downloaded, "saliency").max() == 255
    assert project.made("saliency", LOCAL) == downloaded


def test_other_files_are_refused_and_run_no_code(project):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(project.root / "ran"),)

    good, path = red_detector(), project.root / "small.pth"
    whole = path.read_bytes()
    for content in (b"", b"<html>Quota exceeded</html>", whole[:100], whole[:-100]):
        path.write_bytes(content)
        assert f"{path} is not a plain U2Net weights file" in project.fails("saliency", LOCAL)
    lacking = {name: value for name, value in good.items() if name != "side3.bias"}
    for content in (MakesFolder(), [1], lacking, good | {"more": torch.ones(1)}, good | {"side3.bias": torch.ones(2)}):
        save(content, path)
        assert "not a plain U2Net weights file" in project.fails("saliency", LOCAL)
    assert not (project.root / "ran").exists()
    save(red_detector(float("nan")), path)
    assert "NaN or infinite weights" in project.fails("saliency", LOCAL)
    save(red_detector(3e38), path)
    assert "maps that are not finite" in project.fails("saliency", LOCAL)
    assert "no weights file" in project.fails("saliency --backend u2net --weights none.pth")
    assert "fine-grained takes none" in project.fails("saliency --weights small.pth")


def test_the_published_weights_find_an_object(empty):
    try:
        U2NET.download()
    except CaiaError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip("the published U2Net weights cannot be downloaded")
    distance = np.hypot(*(np.indices((224, 224)) - np.array([130, 90])[:, None, None]))
    pixels = np.where(distance[..., None] < 45, np.uint8([220, 40, 30]), scene() // 4 + 100)
    saliency, _ = saliency_of(empty, {"a.png": (Image.fromarray(pixels), {})}, "--backend u2net")["a.png"]
    assert saliency[distance < 40].mean() > 240 and saliency[distance > 50].mean() < 10
