"""The paper's pixel blend."""

import numpy as np
import pytest
import torch
from baselines import clip_input, open_clip_tower
from helpers import array, first, manifest
from safetensors.numpy import load_file
from torch.nn import functional

from stages.model import pixels
from stages.model.architecture import Architecture
from stages.model.ranks import Ranks
from stages.train.artifact import load_decoder, make_decoder
from stages.workspace.store import Workspace

PAPER = "train --subject 3 --preset paper --epochs 1"
SMALL = f"{PAPER} --image-network small"


def small_decoder(fusion="attention"):
    torch.manual_seed(0)
    parts = {"blend": "pixels", "image_network": "small", "picture_map": "none", "fusion": fusion}
    decoder = make_decoder(Architecture(3, 20, 100.0, pixels.SMALL_WIDTH, **parts)).eval()
    return decoder, torch.randn(4, 3, 20), decoder.coder(torch.randint(256, (4, 2, 3, 224, 224), dtype=torch.uint8))


def one_pair(decoder, query, steering, pair):
    """The paper's equations 5 to 7, with the map that `steering` calls for."""
    a, b = pair / 255
    keys = torch.nn.Sequential(*decoder.gate.key)(torch.cat([a, b])[None])
    scores = torch.einsum("k,nkhw->nhw", decoder.gate.query(decoder.embed(steering[None]))[0], keys)[None]
    share = torch.sigmoid((scores - scores.mean()) / decoder.gate.log_temperature.exp())
    share = functional.interpolate(share, a.shape[1:], mode="bilinear")
    return functional.cosine_similarity(decoder.embed(query[None]), decoder.network(share * a + (1 - share) * b))[0]


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("passes", [3, 512])
def test_scores_and_gradients_equal_the_pair_by_pair_loop(monkeypatch, paired, passes):
    monkeypatch.setattr(pixels, "SMALL_PASSES_AT_ONCE", passes)
    decoder, signals, codes = small_decoder()
    fast = decoder(signals, codes, paired)[0]
    slow = [
        one_pair(decoder, signals[q], signals[j if paired else q], codes.base[j]) for q in range(4) for j in range(4)
    ]
    torch.testing.assert_close(fast.flatten(), torch.stack(slow), rtol=0, atol=1e-5)
    parameters = [value for name, value in decoder.named_parameters() if name != "raw_logit_scale"]
    probe = torch.randn(16)
    gradients = (torch.autograd.grad(scores, parameters, probe) for scores in (fast.flatten(), torch.stack(slow)))
    for found, expected in zip(*gradients, strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-4)


def test_sampled_pairs_get_their_usual_scores():
    decoder, signals, codes = small_decoder()
    pairs = torch.rand(4, 4) < 0.5
    sampled = decoder.compare(decoder.align(signals), decoder.gallery(codes), pairs=pairs)[0]
    torch.testing.assert_close(sampled[pairs], decoder(signals, codes)[0][pairs])


@pytest.mark.parametrize(("fusion", "share"), [("centre", 0), ("saliency", 1), ("linear", 0.6225), ("mask", 0.6225)])
def test_the_fusions_without_a_signal(fusion, share):
    decoder, signals, codes = small_decoder(fusion)
    vectors = decoder.network((share * codes.base[:, 0].float() + (1 - share) * codes.base[:, 1].float()) / 255)
    expected = functional.cosine_similarity(decoder.embed(signals)[:, None], vectors, dim=2)
    torch.testing.assert_close(decoder(signals, codes)[0], expected, atol=1e-4, rtol=0)


def test_the_preset_has_the_authors_settings_and_needs_no_features(trained):
    result = trained.ok(SMALL)
    assert "expected time: about" in result.stderr and "features: building" not in result.stderr
    (scored,) = trained.json("eval")["results"]
    assert (scored["protocol"], scored["window"], scored["preset"]) == ("zero-shot", [0, 0.996], "paper")
    assert [round(band["scale"]) for band in trained.json("export-bands")["bands"]] == [91, 43, 25, 10, 6]


def test_paired_scores_are_marked_and_never_averaged_with_fair_ones(trained):
    fair = manifest(trained.made(SMALL))["key"]
    assert "paired" in trained.ok(SMALL, "--protocol paired").stdout
    (scored,) = trained.json("eval")["results"]
    assert scored["protocol"] == "paired" and "leaks the answer" in trained.ok("eval --ranks ranks.csv").stdout
    assert ",paired," in (trained.root / "ranks.csv").read_text()
    assert trained.json("eval --run", fair, scored["run"])["mean"] is None


def test_frozen_clip_gives_open_clips_vectors_for_the_unblurred_pictures(trained):
    model = trained.made(PAPER, "--image-network frozen --fusion original --device cpu")
    decoder = load_decoder(Workspace(trained.workspace).open(model))
    pairs = array(first(trained.workspace, f"saliency/{manifest(model)['inputs']['saliency']}"), "pair")[:2]
    with torch.no_grad():
        expected = functional.normalize(open_clip_tower()(clip_input(pairs[:, 1])))
    torch.testing.assert_close(
        decoder.gallery(decoder.coder(torch.from_numpy(pairs))).vectors, expected, atol=1e-4, rtol=0
    )
    blurred = array(first(trained.workspace, f"saliency/{trained.made('saliency').name}"), "pair")[:2, 1]
    assert np.abs(np.diff(pairs[:, 1].astype(float))).max() > 1.5 * np.abs(np.diff(blurred.astype(float))).max()


def test_by_default_clip_is_fine_tuned(empty):
    empty.ok("simulate things-eeg data/things-eeg --layout ubp --subjects 1 --images 10 --exemplars 1 --test-images 2")
    weights = load_file(empty.made("train --preset paper --epochs 1 --negatives 1") / "weights.safetensors")
    moved = np.abs(weights["network.1.conv1.weight"] - open_clip_tower().conv1.weight.detach().numpy())
    assert moved.max() == pytest.approx(1e-4, rel=0.05)  # Adam's first step is its rate
    assert empty.json("eval --topk 1")["results"][0]["n_candidates"] == 2


def test_every_training_subject_helps_to_choose_the_epoch(trained, monkeypatch):
    ranked, rank = [], Ranks.of
    monkeypatch.setattr(Ranks, "of", lambda scores: ranked.append(scores.shape) or rank(scores))
    trained.ok(SMALL, "--loso")
    assert ranked == [(2, 2)] * 2  # one picture of both held-out concepts, for both teachers
