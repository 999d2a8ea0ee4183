"""Cards, memory and builds of PyTorch that this machine does not have, through stand-ins."""

import errno
import re
import shutil
import warnings
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
import typer.main
from helpers import array
from torch import nn

from caia_cli.main import app
from stages import hardware
from stages.convolution import Convolution, fuses_in_one_kernel
from stages.errors import CaiaError, exhausted_memory
from stages.features.quantised import has_int8_kernels
from stages.hardware import pick_device
from stages.pipeline.memory import memory_advice
from stages.train.settings import TrainSettings
from stages.workspace.artifact import Step

CPU = torch.device("cpu")
WHEEL = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
ON_CUDA = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
ON_MPS = RuntimeError("MPS backend out of memory (MPS allocated: 17.02 GB, max allowed: 18.13 GB).")
SIMULATE = "simulate things-eeg data/things-eeg --layout nice --subjects 1 --exemplars 1 --days 2 --test-showings 1"
on_x86 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="the fused kernels are for x86")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def plug_in(monkeypatch, card, built=WHEEL, toolkit="13.0"):
    def capability():
        warnings.warn("Found GPU0, which is of compute capability ...", stacklevel=1)
        return divmod(card, 10)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
    monkeypatch.setattr(torch.version, "cuda", toolkit)
    hardware._say_once.cache_clear()


@pytest.mark.parametrize(
    ("card", "built", "device"),
    [
        (61, WHEEL, "cpu"),
        (70, f"{WHEEL} compute_120", "cpu"),
        (75, WHEEL, "cuda"),
        (89, WHEEL, "cuda"),
        (80, "sm_86 sm_90", "cpu"),
        (110, WHEEL, "cpu"),
        (130, WHEEL, "cpu"),
        (130, f"{WHEEL} compute_120", "cuda"),
        (90, "sm_90a", "cuda"),
        (103, "sm_100a", "cpu"),
        (103, "sm_100f", "cuda"),
        (120, "compute_90a compute_100f", "cpu"),
    ],
)
def test_a_card_is_used_only_if_pytorch_has_code_for_it(monkeypatch, recwarn, card, built, device):
    plug_in(monkeypatch, card, built)
    assert pick_device().type == device and not recwarn


@pytest.mark.skipif(not hasattr(torch.cuda, "_code_compatible_with_device"), reason="PyTorch's own rule is private")
@pytest.mark.parametrize("toolkit", ["12.6", "13.0"])
def test_binaries_are_judged_as_pytorch_judges_them(monkeypatch, toolkit):
    for built in (50, 60, 70, 75, 80, 86, 90, 100, 120):
        for card in (37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121):
            plug_in(monkeypatch, card, f"sm_{built}", toolkit)
            assert (pick_device().type == "cuda") == torch.cuda._code_compatible_with_device(card, built)


def test_other_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [pick_device(name).type for name in ("auto", "mps", "cpu")] == ["mps", "mps", "cpu"]
    with pytest.raises(CaiaError, match="finds no cuda device"):
        pick_device("cuda")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert pick_device() == CPU
    plug_in(monkeypatch, 90)
    monkeypatch.setattr(torch.cuda, "get_device_capability", raising(RuntimeError("CUDA error: busy\nmore")))
    assert pick_device() == CPU
    plug_in(monkeypatch, 94, "gfx90a gfx942", None)
    monkeypatch.setattr(torch.version, "hip", "7.1")
    assert pick_device().type == "cuda"


def test_an_old_card_costs_one_line_unless_it_was_asked_for(empty, monkeypatch):
    empty.ok(SIMULATE, "--images 2 --test-images 2")
    plug_in(monkeypatch, 61)
    features = "features --views original --layer 1 --size 64"
    (line,) = [line for line in empty.ok(features).stderr.splitlines() if "CUDA" in line]
    assert line.startswith("using the CPU") and "sm_61" in line
    assert "CUDA" not in empty.ok(features, "--grid 2").stderr
    assert re.search("no kernels .* Use --device cpu", empty.fails(features, "--grid 1 --device cuda"))


@pytest.mark.parametrize(
    ("error", "device"),
    [
        (ON_CUDA, "cuda"),
        (RuntimeError("CUDA error: out of memory"), "cuda"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "cuda"),
        (ON_MPS, "mps"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."), "cpu"),
        (cv2.error("(-4:Insufficient memory) Failed to allocate 8 bytes"), "cpu"),
        (OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher"), "cpu"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), None),
    ],
)
def test_a_lack_of_memory_is_recognised(error, device):
    assert exhausted_memory(error) == device


def test_advice_on_memory_suits_the_command_and_what_it_was_doing(trained, monkeypatch):
    def advice(function, failure, command):
        with monkeypatch.context() as patched:
            patched.setattr(f"stages.{function}", failure)
            result = trained.run(command)
        assert result.exit_code == 1 and result.stderr.splitlines()[-1].startswith("error: Out of memory")
        return result.stderr.splitlines()[-1]

    def options(*arguments):
        return re.findall(r"--[\w-]+", advice(*arguments))

    assert "CUDA_VISIBLE_DEVICES" in advice("bands.build.build_bands", raising(ON_CUDA), "export-bands")
    training, epochs = "train.build.build_model", "preprocess.build.build_epochs"
    assert options(training, lambda *_: torch.empty(2**58), "train --subject 3 --seed 1") == ["--batch-size"]
    assert options(training, raising(ON_MPS), "train --subject 3 --seed 1") == ["--batch-size", "--device"]
    assert "batch" not in advice(training, raising(MemoryError()), "train --subject 3 --decoder linear")
    assert "fewer subjects" in advice(training, raising(MemoryError()), "train --subject 3 --loso")
    cutting = "preprocess things-eeg --tmax 0.2"
    assert options(epochs, lambda *_: np.empty(2**58), cutting) == ["--channels", "--tmax", "--sfreq"]
    # This is no sign of a damaged weights file.
    assert options("weights.loading.read_tensors", raising(MemoryError()), "features --grid 1") == []


def test_every_option_in_the_advice_exists():
    def options_of(name):
        command = typer.main.get_command(app)
        for word in name.split():
            command = command.commands[word]
        return [option for parameter in command.params for option in parameter.opts]

    for command, stage, settings, option in [
        ("train", "model", TrainSettings(blend="pixels").in_key(), "--image-network"),
        ("saliency", "saliency", {"backend": "u2net"}, "--backend"),
        ("features", "features", {"backbone": "ViT-H-14/laion2b"}, "--backbone"),
        ("decode", "features", {"backbone": "ViT-H-14/laion2b"}, "--gallery"),
        ("live", "features", {}, "--gallery"),
        ("simulate", "", {}, "--images"),
        ("reconstruct prepare", "prepared", {}, "--roi"),
        ("reconstruct encode", "basis", {"model": "pca"}, "--components"),
        ("reconstruct run", "latents", {"model": "vdvae"}, "--layers"),
        ("reconstruct fit", "filter", {}, "--filter-rows"),
    ]:
        error = MemoryError()
        error.step = Step(stage, 1, dict, settings=settings)
        assert f"({option})" in memory_advice(error, command, options_of(command))
        assert "--" not in memory_advice(error, "run", options_of("run"))


def _replace_operators(operator, monkeypatch):
    for library, names in {
        "mkldnn": ("_reorder_convolution_weight", "_convolution_pointwise", "_convolution_pointwise_"),
        "onednn": ("qconv_prepack", "qconv_pointwise", "qconv2d_pointwise"),
    }.items():
        monkeypatch.setattr(torch.ops, library, SimpleNamespace(**dict.fromkeys(names if operator else (), operator)))


def _adds_nothing(monkeypatch):
    for library, name in (("mkldnn", "_convolution_pointwise_"), ("onednn", "qconv2d_pointwise")):
        monkeypatch.setattr(getattr(torch.ops, library), name, SimpleNamespace(binary=lambda first, *_: first))


OTHER_BUILDS = {
    "no operators": partial(_replace_operators, None),
    "another signature": partial(_replace_operators, torch.ops.aten.relu),
    "another meaning": _adds_nothing,
    "built without": lambda monkeypatch: monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False),
    "switched off": lambda monkeypatch: monkeypatch.setattr(torch.backends.mkldnn, "enabled", False),
}


@on_x86
@pytest.mark.parametrize("build", OTHER_BUILDS)
def test_a_convolution_needs_no_private_operator(monkeypatch, build):
    assert fuses_in_one_kernel(CPU) and has_int8_kernels(CPU)
    assert fuses_in_one_kernel(CPU, torch.bfloat16) or not hardware.has_native_bfloat16(CPU)
    OTHER_BUILDS[build](monkeypatch)
    assert not fuses_in_one_kernel(CPU) and not has_int8_kernels(CPU)
    torch.manual_seed(0)
    plain, maps, shortcut = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(2, 3, 5, 5), 0.5
    with torch.no_grad():
        found = Convolution(*plain)(maps, torch.full((2, 4, 3, 3), shortcut))
        torch.testing.assert_close(found, (plain(maps) + shortcut).relu())


@on_x86
def test_features_without_onednn_are_the_same_to_rounding(empty, monkeypatch):
    empty.ok(SIMULATE, "--images 2 --test-images 2")
    features = "features --views original --size 64 --device cpu"
    fused = array(empty.made(features, "--precision float32"), "features")
    shutil.rmtree(empty.workspace)
    OTHER_BUILDS["no operators"](monkeypatch)
    OTHER_BUILDS["switched off"](monkeypatch)
    np.testing.assert_allclose(array(empty.made(features), "features"), fused, rtol=2e-3, atol=1e-3)
