import os
import shutil

import numpy as np
import open_clip
import pytest
import timm
import torch
from helpers import array, first, manifest
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from test_features import assert_features, few_pictures, joined, pictures_of, project  # noqa: F401
from torchvision.transforms.functional import normalize, resize

# ruff: noqa: F811
ORIGINAL = "features --views original --backbone"


def published(repository, file="model.safetensors"):
    try:
        return hf_hub_download(repository, file)
    except Exception as error:
        pytest.skip(f"{repository} cannot be downloaded: {type(error).__name__}")


def scaled(pictures, config):
    return normalize(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255, config["mean"], config["std"])


@torch.no_grad()
def outputs(model, modules, pixels):
    """What these modules give in the library's ordinary forward pass, and what the model gives."""
    found = []
    for module in modules:
        module.register_forward_hook(lambda _module, _inputs, output: found.append(output.clone()))
    return found, model.eval()(pixels)


def as_map(tokens):
    side = int(tokens.shape[1] ** 0.5)
    return tokens[:, 1:].mT.unflatten(2, (side, side))


def untrained(project, name, file="own.safetensors"):
    model = timm.create_model(name).eval()
    save_file(model.state_dict(), project.root / file)
    return model


def test_vit_b16_matches_plain_open_clip(project):
    published("timm/vit_base_patch16_clip_224.openai", "open_clip_model.safetensors")
    tower = open_clip.create_model("ViT-B-16-quickgelu", pretrained="openai").visual
    made = project.made(ORIGINAL, "ViT-B-16/openai --layer middle")
    pixels = scaled(pictures_of(project, made)[:1], tower.preprocess_cfg)
    (tokens,), embedding = outputs(tower, [tower.transformer.resblocks[5]], pixels)
    assert_features(made, joined([as_map(tokens)], 4), 0.999, slice(1))
    assert project.made(ORIGINAL, "vit-b/16 --layer block6") == made
    final = project.made(ORIGINAL, "ViT-B-16/openai --layer final --precision float32")
    assert_features(final, embedding[:, None], 0.999999, slice(1))


def test_dinov2_small_matches_plain_timm_at_its_own_size(project):
    published("timm/vit_small_patch14_dinov2.lvd142m")
    model = timm.create_model("vit_small_patch14_dinov2", pretrained=True)
    made = project.made(ORIGINAL, "dinov2-small --layer block2 --grid 3 --precision float32")
    pixels = scaled(pictures_of(project, made, 518)[:1], model.pretrained_cfg)
    (tokens,), _ = outputs(model, [model.blocks[1]], pixels)
    assert_features(made, joined([as_map(tokens)], 3), 0.999999, slice(1))


def test_a_rerun_needs_no_network_and_no_torch(project, monkeypatch):
    path = published("timm/resnet18.a1_in1k")
    command = f"{ORIGINAL} timm:resnet18 --layer several final --precision float32"
    made, model = project.made(command), timm.create_model("resnet18", pretrained=True, num_classes=0)
    maps, embedding = outputs(
        model, [model.layer2, model.layer3], scaled(pictures_of(project, made), model.pretrained_cfg)
    )
    assert_features(made, joined([*maps, embedding], 4), 0.999999)
    assert project.made(command, "--weights", shutil.copy(path, project.root / "copy")) == made
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with project.start(command, python=["-X", "importtime"]) as process:
        _, log = process.communicate()
    assert process.returncode == 0 and "features: up to date" in log
    assert not {"torch", "huggingface_hub"} & {line.split("|")[-1].strip() for line in log.splitlines()}


def test_blur_pairs_are_resized_and_new_weights_give_a_new_key(project):
    command, model = "features --backbone timm:test_vit --weights own.safetensors", untrained(project, "test_vit")
    made = project.made(command, "--layer several")
    assert manifest(made)["settings"]["layer"] == "block2 block3 block4"
    pairs = torch.from_numpy(array(first(project.workspace, "saliency/*"), "pair")).flatten(0, 1)
    pixels = scaled(resize(pairs, 160, 3).permute(0, 2, 3, 1).numpy(), model.pretrained_cfg)
    tokens, _ = outputs(model, model.blocks[1:4], pixels)
    assert_features(made, joined(list(map(as_map, tokens)), 4), 0.999)
    untrained(project, "test_vit")
    assert not np.array_equal(array(project.made(command, "--layer several"), "features"), array(made, "features"))


@pytest.mark.parametrize(
    ("name", "wanted", "later"),
    [("test_vit", "blocks.2", "blocks.3"), ("dla46_c", "level4", "level5")],
    ids=["forward_intermediates", "hooks"],
)
def test_no_layer_past_the_last_one_runs(project, monkeypatch, name, wanted, later):
    untrained(project, name)
    ran, create = set(), timm.create_model

    def watched(model_name, pretrained, **options):
        model = create(model_name, pretrained, **options)
        for part in (wanted, later) if pretrained else ():
            model.get_submodule(part).register_forward_pre_hook(lambda *_, part=part: ran.add(part))
        return model

    monkeypatch.setattr(timm, "create_model", watched)
    project.ok(ORIGINAL, f"timm:{name} --weights own.safetensors --layer middle")
    assert ran == {wanted}


def test_bfloat16_is_refused_where_it_would_change_the_features(project, monkeypatch):
    monkeypatch.setattr("stages.features.loading.has_native_bfloat16", lambda _: True)
    command, model = f"{ORIGINAL} timm:test_vit --weights own.safetensors", untrained(project, "test_vit")
    assert manifest(project.made(command))["info"]["precision"] == "bfloat16"
    # A large offset that the next layer takes away again leaves bfloat16 no digits for the picture.
    model.blocks[0].attn.proj.bias.data += 1000
    model.blocks[0].mlp.fc2.bias.data -= 1000
    save_file(model.state_dict(), project.root / "own.safetensors")
    assert manifest(project.made(command))["info"]["precision"] == "float32"


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_weights_must_be_tensors_and_complete(project):
    state = untrained(project, "test_vit").state_dict()
    del state["blocks.0.mlp.fc1.weight"]
    for content in (state, {}, {"cls_token": MakesFolder(project.root / "ran")}):
        torch.save(content, project.root / "bad.bin")
        assert "not a plain timm test_vit" in project.fails(ORIGINAL, "timm:test_vit --weights bad.bin")
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ViT-B-17/openai", "Did you mean 'ViT-B-16'?"),
        ("ViT-B-16/opneai", "Choose from: ViT-B-16/openai, "),
        ("RN101", "Give --weights FILE, or choose from: RN101/openai, "),
        ("timm:resnet188", "Did you mean 'resnet18'?"),
        ("timm:resnet18.best", "timm:resnet18.a1_in1k, "),
        ("timm:test_vit --layer stage3", "choose from block1 to block6, middle, several, depths, colour or final"),
    ],
)
def test_a_wrong_name_gets_the_right_ones(project, options, message):
    assert message in project.fails("features --backbone", options)
