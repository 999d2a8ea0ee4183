import numpy as np
import pytest
import torch
from baselines import clip_input, open_clip_tower
from helpers import array, first, manifest
from safetensors.torch import load_file

from stages.features.backbones import BACKBONES


@pytest.fixture(scope="module")
def tower():
    return open_clip_tower()


@pytest.mark.parametrize(
    ("options", "stages", "grid", "lowest"),
    [
        ("", 3, 4, 0.999),
        ("--layer 1", 1, 4, 0.999),
        ("--layer 2", 2, 4, 0.999),
        ("--layer 2 --grid 3 --precision float32", 2, 3, 0.999999),
        ("--layer stage4", 4, 4, 0.999),
        ("--layer final", 5, 1, 0.999),
    ],
)
def test_features_match_plain_open_clip(trained, tower, options, stages, grid, lowest):
    made = trained.made("features", options)
    saliency = first(trained.workspace, "saliency/*")
    np.testing.assert_array_equal(array(made, "picture"), array(saliency, "picture"))
    with torch.no_grad():
        maps = tower.stem(clip_input(array(saliency, "pair")[-4:].reshape(8, 3, 224, 224)))
        for layer in [tower.layer1, tower.layer2, tower.layer3, tower.layer4, tower.attnpool][:stages]:
            maps = layer(maps)
    expected = maps if stages == 5 else torch.nn.functional.adaptive_avg_pool2d(maps, grid).permute(0, 2, 3, 1)
    found = torch.from_numpy(array(made, "features")[-4:]).double().reshape(8, -1)
    assert torch.cosine_similarity(found, expected.double().reshape(8, -1)).min() > lowest
    assert found.norm() / expected.norm() == pytest.approx(1, abs=0.01)


def test_a_local_copy_of_the_weights_gives_the_same_artifact(trained):
    assert trained.builds("features --backbone RN50 --weights", BACKBONES["RN50-quickgelu"].download()) == []


def test_local_weights_need_no_network_and_other_files_are_refused(trained, monkeypatch):
    weights = load_file(BACKBONES["RN50-quickgelu"].download())
    torch.save({name: value for name, value in weights.items() if "visual" in name}, trained.root / "clip.bin")
    torch.save({"visual.conv1.weight": torch.ones(1)}, trained.root / "other.bin")
    (trained.root / "page.safetensors").write_text("<html>")
    published = first(trained.workspace, "features/*")

    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert "--weights FILE" in trained.fails("features --grid 2")
    for name in ("other.bin", "page.safetensors"):
        assert "not a plain OpenCLIP weights file" in trained.fails("features --weights", name)
    local = trained.made("features --weights clip.bin")
    assert local != published
    np.testing.assert_array_equal(array(local, "features"), array(published, "features"))


def test_bfloat16_is_used_only_where_it_is_native(trained, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": False})
    assert manifest(trained.made("features --layer 1 --device cpu"))["info"]["precision"] == "float32"


def test_the_kernels_for_other_processors_give_the_same_features(trained, monkeypatch):
    command = "features --layer 2 --precision float32 --device cpu"
    fused = array(trained.made(command), "features")
    trained.ok("clean --all --models --yes")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    np.testing.assert_allclose(array(trained.made(command), "features"), fused, rtol=2e-3, atol=1e-4)
