import re

import numpy as np
import pytest
import torch
from helpers import array, first, manifest, scramble
from PIL import Image
from safetensors.numpy import load_file

from stages.features.artifact import picture_rows
from stages.model.ranks import Ranks
from stages.train.artifact import load_decoder
from stages.train.data import code_pictures, held_out_concepts, load_training
from stages.workspace.store import Workspace

TRAIN = "train --subject 3 --epochs 2"
PLAIN = "--decoder network --regions mean --no-regularise --no-refit"
# Saves after the tenth epoch and waits there, however fast the machine is.
STALLS = """
import threading
from stages.train import fitting
def save_and_stall(path, state, save=fitting.save_checkpoint):
    if len(state.history) == 10:
        save(path, state)
        threading.Event().wait()
fitting.CHECKPOINT_SECONDS, fitting.save_checkpoint = -1, save_and_stall
"""


def weights(model):
    return b"".join(path.read_bytes() for path in sorted(model.glob("*.safetensors")))


def test_the_same_seed_gives_the_same_weights_and_another_does_not(trained):
    before = weights(trained.made(TRAIN))
    trained.ok("clean --all --models --yes")
    assert weights(trained.made(TRAIN)) == before
    assert weights(trained.made(TRAIN, "--seed 1")) != before


def test_a_killed_run_resumes_to_the_same_result(trained):
    command = "train --subject 3 --epochs 20 --learning-rate 1e-5 --decoder network"
    trained.kill_once_there("artifacts/model/*.partial/resume/checkpoint-1.safetensors", command, prelude=STALLS)
    assert "partial" in [entry["state"] for entry in trained.json("status")["artifacts"]]
    if not torch.backends.mps.is_available():
        assert "no mps device" in trained.run("run --device mps").stderr  # and the checkpoint survives that
    assert "unfinished" in trained.run("eval").stderr
    assert int(re.search(r"from epoch (\d+)", trained.ok("run").stderr)[1]) == 11
    resumed = trained.made(command)
    found = weights(resumed), manifest(resumed)["info"]
    trained.ok(TRAIN)
    trained.ok("clean --models --yes")
    assert trained.builds(command) == ["model"]
    assert (weights(resumed), manifest(resumed)["info"]) == found


def test_test_recordings_change_no_weight(trained, simulated):
    source = trained.root / "raw"
    trained.ok("simulate things-eeg raw --subjects 1 --images 24 --exemplars 2 --test-images 6 --test-showings 2")
    trained.ok("preprocess things-eeg --source", source)
    before, scores = trained.made("train --epochs 2"), trained.json("eval")["results"][0]["ranks"]
    for path in source.rglob("raw_eeg_test.npy"):
        scramble(path, "raw_eeg_data", np.s_[:-1])
    after = trained.made("train --epochs 2")
    assert after != before and weights(after) == weights(before)
    assert trained.json("eval")["results"][0]["ranks"] != scores


def test_test_pictures_change_no_weight(trained):
    before = trained.made(TRAIN)
    for number, path in enumerate(trained.data.rglob("test_images/*/*.jpg")):
        Image.new("RGB", (50, 50), (40 * number, 0, 0)).save(path)
    after = trained.made(TRAIN)
    assert after != before and weights(after) == weights(before)


def test_held_out_concepts_are_fitted_only_once_everything_is_chosen(trained):
    def fitted():
        plain, whole = (trained.made("train --subject 3 --epochs 1", options) for options in (PLAIN, ""))
        before, after = (load_file(whole / f"{name}linear.safetensors")["filters"] for name in ("held-out-", ""))
        assert before.shape == after.shape and not np.allclose(before, after)
        return weights(plain), manifest(whole)["info"]

    weights_before, info = fitted()
    epochs = trained.made("preprocess things-eeg --subject 3")
    held_out = np.isin(array(epochs, "train_concept"), info["validation_concepts"])
    assert held_out.sum() == 4
    scramble(first(trained.data, "sub-03/*training.npy"), "preprocessed_eeg_data", held_out)
    weights_after, other = fitted()
    assert weights_after == weights_before and other["validation"] != info["validation"]
    assert other["closed_form"]["layer_shares"] == info["closed_form"]["layer_shares"]


def test_a_network_alone_is_trained_again_with_the_validation_pictures(trained):
    once, again = (trained.made(TRAIN, "--decoder network", options) for options in ("--no-refit", ""))
    assert (again / "held-out-weights.safetensors").read_bytes() == weights(once)
    assert (again / "weights.safetensors").read_bytes() != weights(once)


@pytest.mark.parametrize(("concepts", "expected"), [(1654, 200), (203, 40), (10, 2)])
def test_validation_takes_200_concepts_or_a_fifth(concepts, expected):
    assert len(set(held_out_concepts(np.arange(concepts).repeat(3)))) == expected


def test_the_stored_weights_are_those_of_the_best_validation_epoch(trained):
    path = trained.made("train --subject 3 --decoder network --no-refit --epochs 30")
    workspace = Workspace(trained.workspace)
    model = workspace.open(path)
    inputs = {name: workspace.get(key) for name, key in model.manifest.inputs.items()}
    features, decoder = picture_rows(inputs), load_decoder(model)
    data = load_training(inputs, features)
    codes = code_pictures(decoder.coder, features, data.feature_rows)
    scores = [decoder(data.signals[trials], codes.take(data.pictures[trials]))[0] for trials in data.galleries]
    history = [epoch["validation_mrr"] for epoch in model.info["history"]]
    assert np.mean([Ranks.of(matrix.numpy()).reciprocal() for matrix in scores]) == max(history)
    best = history.index(max(history)) + 1
    assert best < 30 and weights(
        trained.made("train --subject 3 --decoder network --no-refit --epochs", best)
    ) == weights(path)


@pytest.mark.parametrize("loso", ["--loso", "--loso --joint"])
def test_loso_learns_from_the_others_only(trained, loso):
    before = trained.made(TRAIN, loso)
    assert manifest(before)["info"]["trained_on"] == ["sub-01", "sub-02"]
    (result,) = trained.json("eval")["results"]
    assert (result["subject"], result["split"]) == ("sub-03", "loso")
    for path in [*trained.data.rglob("sub-03/*.npy"), first(trained.data, "sub-01/*test.npy")]:
        scramble(path, "preprocessed_eeg_data")
    assert weights(trained.made(TRAIN, loso)) == weights(before)
    scramble(first(trained.data, "sub-01/*training.npy"), "preprocessed_eeg_data")
    assert weights(trained.made(TRAIN, loso)) != weights(before)


@pytest.mark.parametrize(("switch", "gone"), [("bands", {"bands"}), ("attention", {"gate"}), ("boundary", set())])
def test_each_part_can_be_switched_off(trained, switch, gone):
    command = f"{TRAIN} --confidence 0.1"
    full, without = (load_file(trained.made(command, off) / "weights.safetensors") for off in ("", f"--no-{switch}"))
    assert {name.split(".")[0] for name in set(full) - set(without)} == gone
    assert not np.array_equal(full["brain_map.weight"], without["brain_map.weight"])
    assert trained.json("run")["results"][0]["protocol"] == "zero-shot"
