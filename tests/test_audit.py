import json
import shutil

import numpy as np
import pytest
from helpers import Project, edited, first, manifest
from PIL import Image
from signals import WHITENED, noise, save

from stages.audit.chance import against_chance
from stages.evaluate.scorer import Scorer
from stages.model.pixels import PixelDecoder
from stages.pipeline.picture_steps import PictureSteps
from stages.preprocess.artifact import read_epochs
from stages.train import data, personal

CHECKS = ["shuffled", "prestimulus", "concepts", "duplicates", "independence"]
RIDGE = "train --subject 1 --preset ridge"
ONSET = 20  # the sample at which the authors' epochs show the picture


@pytest.fixture(scope="module")
def _prepared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("audited"))
    size = "--images 40 --exemplars 1 --test-images 16 --days 2 --test-showings 2 --subjects 2"
    project.ok("simulate things-eeg data/things-eeg --layout authors-17 --snr 3", size)
    project.ok("preprocess things-eeg --tmax 0.19")
    project.ok("train --preset ridge")
    return project


@pytest.fixture
def lab(_prepared, empty):
    """Two subjects with a strong response, a baseline in their files, and a ridge model each."""
    shutil.copytree(_prepared.root, empty.root, dirs_exist_ok=True)
    return empty


def audit(project, options="", failing=(), not_run=()):
    """The first model's checks by name, once all have ended as expected."""
    before, models = (project.workspace / "choices.json").read_bytes(), set(project.workspace.glob("*/model/*"))
    ended = project.run("audit --json", options)
    report = json.loads(ended.stdout)
    expected = dict.fromkeys(CHECKS, "passed") | dict.fromkeys(failing, "failed") | dict.fromkeys(not_run, "not run")
    for result in report["results"]:
        assert {check["name"]: check["state"] for check in result["checks"]} == expected, result["checks"]
    assert (ended.exit_code, report["ok"]) == (int(bool(failing)), not failing)
    assert (project.workspace / "choices.json").read_bytes() == before
    assert set(project.workspace.glob("*/model/*")) == models
    return {check["name"]: check for check in report["results"][0]["checks"]}


def copy_a_test_picture(project, size=None):
    held_out = manifest(first(project.workspace, "artifacts/model/*"))["info"]["validation_concepts"]
    fitted = (path for path in project.data.rglob("training_images/*/*.jpg") if path.name[:10] not in held_out)
    original, copy = first(project.data, "test_images/*/*.jpg"), min(fitted)
    if size:
        Image.open(original).resize((size, size)).save(copy, quality=60)
    else:
        shutil.copy(original, copy)
    return {"test": f"{original.parent.name}/{original.name}", "train": f"{copy.parent.name}/{copy.name}"}


def leave_nothing_out(patch, module=data):
    def unscreened(trained_on, tested_on, features, channels):
        return [read_epochs(each, "train", channels) for each in trained_on]

    patch.setattr(module, "training_epochs", unscreened)


def test_an_honest_run_that_scores_well_passes(lab):
    assert lab.json("eval")["mean"]["way2"] > 0.75
    checks = audit(lab)
    assert checks["shuffled"]["figures"]["alpha"] == 0.001 / 2
    assert checks["prestimulus"]["figures"]["window"] == [-0.2, -0.01]
    table = lab.ok("audit --subject 2").stdout
    assert all(text in table for text in ("sub-02", "whitened with test trials", "5 passed, 0 failed, 0 not run"))


@pytest.mark.parametrize("method", ["--joint", "--adapt 20", "--loso --mean-shift"])
def test_honest_pooled_models_pass_although_training_had_to_leave_out_a_copy(lab, method):
    pair = copy_a_test_picture(lab, 120)
    lab.ok("train --subject 1 --epochs 1", method)
    (left_out,) = audit(lab, "--pictures 10")["duplicates"]["figures"]["left_out"]
    assert pair.items() <= left_out.items()


def test_false_alarms_are_as_rare_as_stated_even_for_a_model_with_favourites():
    random = np.random.default_rng(0)
    alarms = [
        against_chance([random.normal(size=(12, 12)) + 2 * random.normal(size=12)], 0.01)["p"] <= 0.1
        for _ in range(400)
    ]
    assert 0.05 < np.mean(alarms) < 0.15


def test_a_scorer_that_knows_the_right_answers_place_fails_the_shuffle(lab, monkeypatch):
    honest = Scorer.scores
    monkeypatch.setattr(Scorer, "scores", lambda *given: honest(*given) + 0.5 * np.eye(*map(len, given[1:])))
    checks = audit(lab, "--subject 1", failing=["shuffled", "prestimulus", "independence"])
    assert checks["shuffled"]["figures"]["way2"] > checks["shuffled"]["figures"]["detects"]


@pytest.mark.parametrize(("fault", "caught_by"), [("early response", "model"), ("drift", "repeats")])
def test_what_tells_the_pictures_apart_before_onset_fails(lab, fault, caught_by):
    with edited(first(lab.data, "sub-01/*test.npy")) as content:
        trials = content["preprocessed_eeg_data"]
        if fault == "drift":
            slopes = np.random.default_rng(0).normal(size=(len(trials), 1, trials.shape[2], 1))
            trials += slopes * np.linspace(-3, 3, trials.shape[3])
        else:
            trials[..., :ONSET] = trials[..., ONSET : 2 * ONSET]
    lab.ok(RIDGE)
    assert audit(lab, failing=["prestimulus"])["prestimulus"]["figures"][caught_by]["above_chance"]


@pytest.mark.parametrize("blocked", [True, False])
def test_slow_drift_fails_only_in_a_recording_in_blocks_and_a_filter_raises_no_alarm(empty, blocked):
    random, order = np.random.default_rng(0), np.arange(48) // 4
    order = order if blocked else random.permutation(order)
    raw, onsets = noise(64, 100), 4 + np.arange(60.0)
    added = 2e-6 * random.normal(size=(13, 16)).repeat(400, axis=1).cumsum(1)  # a new slope every four trials
    for onset, response in zip(100 * onsets[12:].astype(int), random.normal(size=(12, 13, 1))[order], strict=True):
        added[:, onset + 3 : onset + 20] += 3e-4 * response
    raw[:, :] = raw.get_data() + added
    save(empty, raw, [f"train{n}" for n in range(12)] + [f"test{n}" for n in order], onsets)
    empty.ok(WHITENED, "--highpass 2")
    empty.ok(RIDGE)
    audit(empty, failing=["prestimulus"] * blocked)


@pytest.mark.parametrize("method", ["", "--loso"])
def test_a_model_that_learned_from_a_resized_copy_fails_and_is_not_scored(lab, monkeypatch, method):
    pair = copy_a_test_picture(lab, 120)
    with monkeypatch.context() as patch:
        patch.setattr(PictureSteps, "copies", lambda *_: {})  # as earlier releases trained
        stored = lab.made(RIDGE, method).name
    assert pair["train"] in lab.fails("eval") and pair["train"] in lab.fails("eval --run", stored)
    (found,) = audit(lab, failing=["duplicates"])["duplicates"]["figures"]["in_both"]
    assert pair.items() <= found.items()
    assert lab.json("run")["results"][0]["run"] != stored


@pytest.mark.parametrize(("module", "method"), [(data, ""), (personal, "--loso --mean-shift")])
def test_an_identical_file_fails_if_the_model_learned_from_it(lab, monkeypatch, module, method):
    pair = copy_a_test_picture(lab)
    with monkeypatch.context() as patch:
        leave_nothing_out(patch, module)
        lab.ok(RIDGE, method)
    (found,) = audit(lab, failing=["duplicates"])["duplicates"]["figures"]["in_both"]
    assert pair.items() <= found.items()


def test_a_test_concept_in_another_concepts_folder_fails(lab):
    tested, moved = (first(lab.data, f"{folder}/*/*.jpg") for folder in ("test_images", "training_images"))
    moved.rename(moved.with_name(name := tested.name.replace("_01s", "_02s")))
    with edited(first(lab.data, "image_metadata.npy")) as content:
        content["train_img_files"][0] = name
    lab.ok(RIDGE)
    (found,) = audit(lab, failing=["concepts"])["concepts"]["figures"]["in_both"]
    assert found["concept"] == tested.name.partition("_")[0]


def test_weights_that_were_also_fitted_on_test_trials_fail(lab, monkeypatch):
    honest = data.training_epochs

    def with_test(trained_on, tested_on, features, channels):
        return [*honest(trained_on, tested_on, features, channels), read_epochs(tested_on[0], "test", channels)]

    with monkeypatch.context() as patch:
        patch.setattr(data, "training_epochs", with_test)
        lab.ok(RIDGE, "--seed 1")
    assert "learned from" in audit(lab, failing=["concepts", "duplicates"])["concepts"]["summary"]


def test_the_paired_protocol_fails_independence(lab):
    lab.ok("train --subject 1 --epochs 1 --protocol paired")
    figures = audit(lab, failing=["independence"])["independence"]["figures"]
    assert min(figures["shuffling"], figures["replacing"]) > figures["tolerance"]
    assert "sub-01 (paired)" in lab.run("audit").stdout


def test_centring_on_the_other_queries_fails_independence(lab, monkeypatch):
    honest = Scorer.scores
    monkeypatch.setattr(Scorer, "scores", lambda self, signals, images: honest(self, signals - signals.mean(0), images))
    figures = audit(lab, "--subject 1", failing=["independence"])["independence"]["figures"]
    assert min(figures["removing"], figures["replacing"]) > figures["tolerance"] > figures["shuffling"]


def test_a_pixel_blend_is_audited_on_few_pairs(lab, monkeypatch):
    lab.ok("train --subject 1 --epochs 1 --blend pixels --image-network small")
    honest, passes = PixelDecoder._seen, []
    monkeypatch.setattr(PixelDecoder, "_seen", lambda *given: passes.append(len(given[1])) or honest(*given))
    audit(lab, "--pictures 8")
    assert sum(passes) == 2 * 8**2 + 4 * (4 + 2 + 4 + 4)


def test_files_without_a_baseline_leave_that_check_not_run(trained):
    assert "no samples from before" in audit(trained, not_run=["prestimulus"])["prestimulus"]["summary"]


def test_checks_without_their_sources_or_enough_pictures_are_not_run(lab):
    shutil.move(lab.data, lab.root / "away")
    audit(lab, not_run=["prestimulus"])  # the search for copies was kept
    shutil.rmtree(lab.workspace / "notes")
    checks = audit(lab, not_run=["prestimulus", "duplicates"])
    assert all("gone" in checks[name]["summary"] for name in ("prestimulus", "duplicates"))
    shutil.move(lab.root / "away", lab.data)
    assert "too few" in audit(lab, "--pictures 6", not_run=["prestimulus"])["prestimulus"]["summary"]


def test_there_must_be_a_model(empty):
    assert "caia train" in empty.fails("audit")
