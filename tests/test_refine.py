import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from command_line import next_command
from helpers import Project, array, first, manifest
from pictured import save_study
from safetensors.torch import load_file, save_file
from tiny_diffusion import save_generators

from stages.pipeline import refining
from stages.reconstruct.refine import generators

VERSATILE = "reconstruct refine --steps 3 --weights versatile"
ADAPTED = "reconstruct refine --steps 3 --generator ip-adapter --weights stable --adapter adapter"
FIRST_STAGE = "reconstruct run --source study --gains 1 0"


@pytest.fixture(scope="module")
def _drawn_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("drawn"))
    save_generators(project.root)
    save_study(project.root / "study", captions=True)
    project.ok(FIRST_STAGE)
    return project


@pytest.fixture
def drawn(_drawn_once, empty, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(empty.root / "hub"))
    shutil.copytree(_drawn_once.root, empty.root, dirs_exist_ok=True)
    return empty


def input_of(project, artifact, name):
    (found,) = project.workspace.glob(f"artifacts/*/{manifest(artifact)['inputs'][name]}")
    return found


@pytest.mark.parametrize("refine", [VERSATILE, ADAPTED], ids=["versatile", "ip-adapter"])
def test_a_picture_depends_on_its_own_response_and_the_seed_alone(drawn, refine):
    together = drawn.made(refine)
    assert next_command(drawn.ok(refine).stderr) == "reconstruct eval"
    assert array(together, "filtered").shape == (3, 32, 32, 3)
    assert not np.array_equal(array(together, "filtered"), array(together, "unfiltered"))
    assert list(manifest(together)["info"]["regressors"]) == ["image", "text"]

    save_study(drawn.root / "study", [35, 32], captions=True)
    apart = drawn.made(refine)
    assert np.abs(array(apart, "filtered")[1].astype(int) - array(together, "filtered")[2]).max() <= 1
    predicted = input_of(drawn, apart, "predicted")
    assert [manifest(input_of(drawn, predicted, kind))["info"]["computed"] for kind in ("image", "text")] == [0, 0]
    assert drawn.builds(refine, "--seed 1") == ["refined"]
    assert not np.array_equal(array(drawn.made(refine, "--seed 1"), "filtered"), array(apart, "filtered"))


@pytest.mark.parametrize("refine", [VERSATILE, ADAPTED], ids=["versatile", "ip-adapter"])
def test_data_without_captions_is_steered_by_the_picture_features_alone(drawn, refine):
    unmixed = drawn.made(refine, "--text-mix 0")
    for path in drawn.root.glob("study/*/*_cap_*"):
        path.unlink()
    drawn.ok("reconstruct prepare --source study")
    without = drawn.made(refine)
    assert without != unmixed and list(manifest(without)["info"]["regressors"]) == ["image"]
    assert np.array_equal(array(without, "filtered"), array(unmixed, "filtered"))


def test_the_regressors_recover_the_features_of_a_training_picture(drawn):
    save_study(drawn.root / "study", [4, 9], captions=True)
    tested = first(drawn.root, "nsd_test_fmriavg*")
    np.save(tested, np.load(tested) + 0.01)  # a training row with the very same response would be dropped
    drawn.ok("reconstruct prepare --source study --no-unseen")
    predicted = input_of(drawn, drawn.made(ADAPTED, "--image-alpha 0.01"), "predicted")
    known = array(input_of(drawn, predicted, "image"), "features").astype(float).reshape(30, -1)
    found = array(predicted, "image_features").reshape(2, -1)
    assert np.corrcoef(found - known.mean(0), known - known.mean(0))[:2, 2:].argmax(1).tolist() == [4, 9]


def test_an_interrupted_run_goes_on_from_its_last_picture(drawn, monkeypatch):
    whole = drawn.made(VERSATILE)
    wanted, calls, paint = array(whole, "filtered"), [], generators.Generator.__call__
    shutil.rmtree(whole)

    def dies_once(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return paint(*arguments)

    monkeypatch.setattr(generators.Generator, "__call__", dies_once)
    assert drawn.run(VERSATILE).exit_code
    assert np.array_equal(array(drawn.made(VERSATILE), "filtered"), wanted)
    assert len(calls) == 7


def test_eval_adds_the_refined_pictures_of_the_current_fit_even_once_the_weights_are_gone(drawn):
    drawn.ok(ADAPTED, "--out sharp")
    shutil.rmtree(drawn.root / "stable")
    (found,) = drawn.json("reconstruct eval")["subjects"]
    assert list(found["results"]) == ["unfiltered", "filtered", "refined_unfiltered", "refined_filtered"]
    assert "refined_filtered - refined_unfiltered" in found["differences"]
    outside = drawn.json("reconstruct eval --pictures sharp/refined_filtered --truth sharp/seen")
    assert outside["ssim"] == found["results"]["refined_filtered"]["ssim"]
    assert drawn.builds(ADAPTED) == []
    drawn.ok("reconstruct fit --bands 0")
    assert list(drawn.json("reconstruct eval")["subjects"][0]["results"]) == ["unfiltered"]


def test_a_download_takes_one_copy_of_each_needed_part_and_only_when_asked(drawn, monkeypatch):
    local, fetched = drawn.root / "versatile", []
    needed = [path.relative_to(local).as_posix() for path in local.glob("*/*")]
    spare = ["vae/diffusion_pytorch_model.bin", "vae/diffusion_pytorch_model.fp16.safetensors", "pretrained_pth/kl.pth"]

    def into_the_cache(repository, revision, allow_patterns):
        fetched.extend(allow_patterns)
        home = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
        assert revision.startswith("2926f8e")
        shutil.copytree(local, home / "snapshots" / revision)

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _, revision: needed + spare)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", into_the_cache)
    assert "with --download" in drawn.fails("reconstruct refine")
    assert "Cannot download shi-labs/versatile-diffusion" in drawn.fails("reconstruct refine --download")
    assert not fetched
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: None)
    assert drawn.made("reconstruct refine --steps 3 --download") == drawn.made(VERSATILE)
    assert sorted(fetched) == sorted(needed)


def test_bad_weights_and_settings_are_refused(drawn, monkeypatch):
    assert "image_encoder is missing" in drawn.fails("reconstruct refine --weights stable")
    assert "leaves none" in drawn.fails(VERSATILE, "--strength 0.1")
    assert "only used with" in drawn.fails(VERSATILE, "--adapter adapter")
    encoder = drawn.root / "versatile/image_encoder/model.safetensors"
    save_file({name: value for name, value in load_file(encoder).items() if "projection" not in name}, encoder)
    assert "lacks 1 tensors" in drawn.fails(VERSATILE)
    encoder.write_text("version https://git-lfs.github.com/spec/v1")
    assert "is not downloaded" in drawn.fails(VERSATILE)
    (drawn.root / "adapter/models/ip-adapter_sd15.safetensors").write_bytes(bytes(2000))
    assert "Cannot load" in drawn.fails(ADAPTED)
    monkeypatch.setattr(refining, "find_spec", lambda _: None)
    assert 'pip install ".[reconstruct]"' in drawn.fails(VERSATILE)
