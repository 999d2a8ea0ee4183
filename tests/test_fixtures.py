"""Every release must open what the earlier formats wrote. docs/reliability.md says how to add a fixture."""

import json
import math
import shutil
from pathlib import Path

import pytest
import torch

from stages.model.architecture import Architecture
from stages.model.decoder import Decoder
from stages.portable import card
from stages.workspace import artifact
from stages.workspace.arrays import read_array
from stages.workspace.store import Workspace

FIXTURES = Path(__file__).with_name("fixtures")


def waves(shape, phase):
    return 0.1 + (torch.arange(math.prod(shape)).double().square() + phase).sin().float().view(shape)


@pytest.fixture(params=range(1, max(artifact.FORMAT_VERSION, card.FORMAT_VERSION) + 1))
def expected(request, empty):
    shutil.copytree(FIXTURES / f"format-{request.param}", empty.root, dirs_exist_ok=True)
    return json.loads((empty.root / "expected.json").read_bytes())


def test_every_artifact_opens_whole(empty, expected):
    workspace = Workspace(empty.workspace)
    opened = [workspace.open(folder) for folder in workspace.folders()]
    assert {each.manifest.stage for each in opened} >= {"epochs", "features", "model", "scores", "prepared", "fit"}
    for each in opened:
        for header in each.path.glob("data.zarr/*/.zarray"):
            assert list(read_array(each.path, header.parent.name).shape) == json.loads(header.read_bytes())["shape"]
    assert "damaged" not in {entry["state"] for entry in empty.json("status")["artifacts"]}


def test_the_stored_model_scores_as_it_did(empty, expected):
    (stored,) = empty.workspace.glob("artifacts/scores/*")
    scores = read_array(stored, "scores")
    shutil.rmtree(stored)
    (now,), (then,) = empty.json("eval")["results"], expected["eval"]
    assert {name: now[name] for name in ("run", "top1", "top5")} == {
        name: then[name] for name in ("run", "top1", "top5")
    }
    assert read_array(next(empty.workspace.glob("artifacts/scores/*")), "scores") == pytest.approx(scores, abs=1e-4)


def test_weights_of_the_default_model_keep_their_names_and_meaning():
    """That model is too large to store, so a formula stands for its weights. The scores are those of format 1."""
    decoder = Decoder(Architecture(3, 20, 250.0, 8, rank=4, width=6)).eval()
    stored = json.loads((FIXTURES / "default-model.json").read_bytes())
    decoder.load_state_dict({name: waves(shape, at) for at, (name, shape) in enumerate(stored["shapes"].items())})
    scores = decoder(waves([2, 3, 20], 1) - 0.1, decoder.coder(waves([4, 2, 16, 8], 2)))[0]
    assert scores.flatten().tolist() == pytest.approx(stored["scores"], abs=1e-4)


def test_the_exported_model_ranks_as_it_did(empty, expected):
    shutil.rmtree(empty.workspace)
    events = empty.json("decode caia-model trials.npy --gallery gallery --top 6")["events"]
    assert len(events) == 3
    for now, then in zip(events, expected["decode"], strict=True):
        assert [each["picture"] for each in now["top"]] == [each["picture"] for each in then["top"]]
        for name in ("score", "confidence"):
            assert [each[name] for each in now["top"]] == pytest.approx([each[name] for each in then["top"]], abs=5e-3)


def test_the_stored_fit_redraws_as_it_did(empty, expected):
    (stored,) = empty.workspace.glob("artifacts/redrawn/*")
    pictures = read_array(stored, "filtered").astype(int)
    shutil.rmtree(stored)
    assert empty.builds("reconstruct decode") == ["redrawn"]
    assert abs(read_array(empty.made("reconstruct decode"), "filtered") - pictures).max() <= 1
