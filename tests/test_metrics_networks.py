"""The real architectures with random weights, whose checksums stand in for the published ones."""

import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import open_clip
import pytest
import torch
from pictured import save_pairs, scenes
from PIL import Image
from safetensors.torch import save_file
from torchvision import models
from torchvision.transforms import functional

from stages.reconstruct.metrics import measure, networks, towers
from stages.weights.published import sha256_of_file

SCORE = "reconstruct eval --pictures mine --truth seen"
ALEXNET = networks.WEIGHTS["alexnet"].name
SMALL_CLIP = {"embed_dim": 32, "vision_cfg": {"image_size": 224, "layers": 1, "width": 64, "patch_size": 14}}
LAYERS = {  # network, layer and MindEye's size
    "alexnet2": ("alexnet", "features.4", 256),
    "alexnet5": ("alexnet", "features.11", 256),
    "inception": ("inception", "avgpool", 342),
    "effnet": ("effnet", "avgpool", 255),
    "swav": ("swav", "avgpool", 224),
    "clip": ("clip", "", 224),
}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    torch.manual_seed(0)
    made = {
        "alexnet": torch.nn.Sequential(),
        "inception": models.inception_v3(aux_logits=False, transform_input=True, init_weights=False),
        "clip": open_clip.CLIP(
            **SMALL_CLIP, text_cfg={"layers": 1, "width": 8, "vocab_size": 4}, quick_gelu=True
        ).visual,
        "effnet": models.efficientnet_b1(),
        "swav": models.resnet50(),
    }
    made["alexnet"].features, made["swav"].fc = models.alexnet().features, torch.nn.Identity()
    folder = tmp_path_factory.mktemp("networks")
    for name, model in made.items():
        torch.optim.swa_utils.update_bn([torch.randn(2, 3, 128, 128)], model)  # or the features fade to nothing
        path, prefix = folder / networks.WEIGHTS[name].name, {"clip": "visual.", "swav": "module."}.get(name, "")
        state = {prefix + key: value.contiguous() for key, value in model.eval().state_dict().items()}
        (save_file if path.suffix == ".safetensors" else torch.save)(state, path)
    (folder / networks.MINDEYE_EFFNET.name).hardlink_to(folder / networks.WEIGHTS["effnet"].name)
    return folder, made


@pytest.fixture
def accepted(stand_ins, monkeypatch):
    for name, weights in networks.WEIGHTS.items():
        digest = sha256_of_file(stand_ins[0] / weights.name)[: len(weights.sha256)]
        monkeypatch.setitem(networks.WEIGHTS, name, replace(weights, sha256=digest))
    effnet = replace(networks.MINDEYE_EFFNET, sha256=networks.WEIGHTS["effnet"].sha256)
    monkeypatch.setattr(networks, "MINDEYE_EFFNET", effnet)
    monkeypatch.setattr(open_clip, "get_model_config", lambda _: SMALL_CLIP)
    return stand_ins[0]


@torch.no_grad()
def hooked(model, metric, pictures, protocol):
    """A layer's output, taken as the papers' scripts take it."""
    _, layer, size = LAYERS[metric]
    if protocol == "mindeye":
        batch = functional.resize(functional.resize(torch.tensor(pictures).permute(0, 3, 1, 2) / 255, 256), size)
    else:
        batch = torch.stack([functional.to_tensor(functional.resize(Image.fromarray(p), 224)) for p in pictures])
    usual = (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    if metric != "clip":
        usual = (models.AlexNet_Weights.DEFAULT.transforms().mean, models.AlexNet_Weights.DEFAULT.transforms().std)
    caught = []
    with model.get_submodule(layer).register_forward_hook(lambda *call: caught.append(call[2].flatten(1))):
        model(functional.normalize(batch, *usual))
    return caught[0].numpy()


@pytest.mark.parametrize("protocol", ["mindeye", "brain-diffuser"])
def test_each_network_gives_the_features_and_score_of_the_papers_way(empty, stand_ins, accepted, monkeypatch, protocol):
    pictures, compared = scenes(4), []
    save_pairs(empty.root, pictures[:2], pictures[2:])
    correlations = measure.correlations
    monkeypatch.setattr(measure, "correlations", lambda a, b: compared.append(a) or correlations(a, b))
    found = empty.json(SCORE, "--protocol", protocol, "--weights", accepted)
    assert not found["not_computed"] and len(found["networks"]) == 5
    for metric, ours in zip(LAYERS, compared, strict=False):
        features = hooked(stand_ins[1][LAYERS[metric][0]], metric, pictures, protocol)
        assert np.abs(ours - features[:2]).max() < 1e-3 * np.abs(features).max(), metric
        (a, b), (c, d) = np.corrcoef(features)[:2, 2:]
        wanted = 1 - (a + d) / 2 if metric in ("effnet", "swav") else np.mean([a > b, d > c])
        assert found[metric] == pytest.approx(wanted, abs=1e-4), metric


def test_identical_reconstructions_score_chance_in_a_network_and_a_kill_loses_no_batch(accepted, tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "BATCH", 2)
    calls, run = [], towers.Tower.__call__

    def dies_once(tower, batch):
        calls.append(len(batch))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run(tower, batch)

    monkeypatch.setattr(towers.Tower, "__call__", dies_once)
    judge, same = measure.Judge(scenes(4), "brain-diffuser", tmp_path), {"same": scenes(1, seed=1)[[0] * 4]}
    with pytest.raises(KeyboardInterrupt):
        judge.by_network(same, "alexnet", accepted / ALEXNET, "cpu")
    values = judge.by_network(same, "alexnet", accepted / ALEXNET, "cpu")["same"]
    assert [each.mean() for each in values.values()] == pytest.approx([0.5, 0.5])
    assert len(calls) == 5


def test_other_weights_never_report_under_a_metrics_name(empty, stand_ins):
    save_pairs(empty.root, scenes(2), scenes(2))
    assert "not the published alexnet file" in empty.fails(SCORE, "--weights", stand_ins[0])
    supervised = stand_ins[1]["swav"].state_dict() | {"fc.weight": torch.zeros(1000, 2048)}
    torch.save(supervised, empty.root / networks.WEIGHTS["swav"].name)
    assert "not the published swav file" in empty.fails(SCORE, "--weights .")


def test_networks_are_fetched_only_when_asked_and_each_is_tried_once(empty, accepted, monkeypatch):
    asked = []

    class Host(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    save_pairs(empty.root, scenes(2), scenes(2))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Host, directory=accepted)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name, weights in networks.WEIGHTS.items():
            file = ALEXNET if name in ("alexnet", "clip") else "absent"
            address = f"http://127.0.0.1:{server.server_port}/{file}"
            monkeypatch.setitem(networks.WEIGHTS, name, replace(weights, address=address))
        assert empty.json(SCORE)["alexnet2"] is None and not asked
        result = empty.ok(SCORE, "--protocol brain-diffuser --download")
        server.shutdown()
    assert len(asked) == 5 and "checksum is not the published one" in result.stderr and "status 404" in result.stderr
    assert [path.name for path in (empty.workspace / "networks").iterdir()] == [ALEXNET]
    found = empty.json(SCORE)
    assert (found["alexnet2"], found["alexnet5"], found["clip"]) == (1, 1, None)
