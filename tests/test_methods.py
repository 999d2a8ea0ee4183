"""The presets and their parts, on a tiny data set. What they learn is in test_parts."""

import shutil

import numpy as np
import pytest
from helpers import array, first, manifest, scramble
from safetensors.numpy import load_file

from stages.train.loop import Trainer

TRAIN = "train --subject 3 --epochs 2"
NETWORK = f"{TRAIN} --decoder network --no-refit"


def weights(model, name="weights"):
    return load_file(model / f"{name}.safetensors")


def changed(before, after):
    return {name.split(".")[0] for name, value in weights(before).items() if (value != weights(after)[name]).any()}


def scores(project):
    key = project.json("eval")["results"][0]["run"]
    (folder,) = (path for path in project.workspace.glob("artifacts/scores/*") if manifest(path)["info"]["run"] == key)
    return array(folder, "scores")


@pytest.mark.parametrize(
    ("preset", "channels", "end"),
    [("ubp", 17, 0.996), ("nice", 63, 0.996), ("atm", 63, 0.996), ("ridge", 17, 0.248), ("best", 17, 0.6)],
)
def test_a_preset_holds_for_its_own_run_and_never_sees_the_test(trained, preset, channels, end):
    before = trained.made(TRAIN, "--preset", preset)
    (result,) = trained.json("eval")["results"]
    assert (result["preset"], result["protocol"], len(result["channels"]), result["window"][1]) == (
        preset,
        "zero-shot",
        channels,
        end,
    )
    assert trained.builds(TRAIN) == []
    scramble(first(trained.data, "sub-03/*test.npy"), "preprocessed_eeg_data")
    after = trained.made(TRAIN, "--preset", preset)
    assert after != before and not changed(before, after)


def test_best_keeps_a_window_that_the_user_chose(trained):
    trained.ok("preprocess things-eeg --tmin 0.2 --tmax 0.8")
    trained.ok(TRAIN, "--preset best --decoder linear")
    assert trained.json("eval")["results"][0]["window"] == [0.2, 0.8]


def test_the_linear_preset_needs_no_saliency_and_works_across_subjects(empty, simulated):
    assert empty.with_data(simulated("nice")).builds("train --preset linear --subject 3") == [
        *("epochs", "features", "model", "pictures")
    ]
    alone = scores(empty)
    assert "closed-form decoder" in (empty.root / empty.json("report")["path"]).read_text(encoding="utf-8")
    for split in ("loso", "joint"):
        made = empty.made("train --preset linear --subject 3", f"--{split}")
        assert not np.allclose(scores(empty), alone) and not (made / "weights.safetensors").exists()
        assert {check["state"] for check in empty.json("audit")["results"][0]["checks"]} <= {"passed", "not run"}


def test_without_the_picture_files_training_goes_on_with_the_blur_pair(trained):
    shutil.rmtree(trained.data / "images")
    shutil.rmtree(trained.workspace / "artifacts/features" / manifest(trained.made(TRAIN))["inputs"]["sharp"])
    for options in ("", "--preset linear"):
        assert "sharp picture are left out" in trained.ok(TRAIN, options).stderr
        assert trained.json("eval")["results"][0]["n_candidates"] == 6


def test_the_whole_is_the_weighted_mean_of_its_parts(trained):
    (folder,) = trained.workspace.glob("artifacts/scores/*")
    parts = manifest(folder)["info"]["parts"]
    whole = sum(weight * array(folder, f"scores_{name}") for name, weight in parts.items())
    np.testing.assert_allclose(array(folder, "scores"), whole, atol=1e-6)
    assert set(trained.json("eval")["results"][0]["parts"]) == {"linear", "network"}


def test_a_presets_second_ends_with_files_that_end_sooner(empty, simulated):
    empty.with_data(simulated("authors-17")).ok("train --preset paper --image-network small --epochs 1")
    assert empty.json("eval")["results"][0]["window"] == [0, 0.79]


def test_presets_have_other_settings_for_meg(empty, simulated):
    empty.with_data(simulated("ubp", "things-meg"), "things-meg").ok("preprocess things-meg")
    model = manifest(empty.made("train --preset paper --image-network small --epochs 1"))
    assert (model["settings"]["learning_rate"], model["settings"]["boundary_weight"]) == (5e-5, 0.005)
    assert len(model["info"]["channels"]) == 271


def test_each_fusion_and_filter_gives_its_own_model(trained):
    options = [f"--fusion {name}" for name in ("original", "centre", "saliency", "linear", "mask", "attention")]
    options += [f"--static-filter {name}" for name in ("low", "mid", "high")] + [
        "--protocol paired",
        "--regions each --width 8",
    ]
    found = set()
    for option in options:
        trained.ok(NETWORK, option)
        found.add(scores(trained).tobytes())
    assert len(found) == len(options)
    assert trained.builds(NETWORK, "--no-attention --protocol paired") == []  # as --fusion centre, which cannot leak


def test_an_ensemble_averages_models_of_different_seeds(trained):
    alone, first_scores = trained.made(NETWORK), scores(trained)
    pair, mean_scores = trained.made(NETWORK, "--ensemble 2"), scores(trained)
    assert not changed(alone, pair)
    seed = np.random.SeedSequence([0, 0, 1]).generate_state(1)[0]
    trained.ok(NETWORK, "--seed", seed)
    np.testing.assert_allclose(mean_scores, (first_scores + scores(trained)) / 2, atol=1e-6)


def test_validation_chooses_the_parts(trained):
    def validation(*options):
        return manifest(trained.made(NETWORK, "--width 8", *options))["info"]["best"]["validation_mrr"]

    expected = {regions: validation("--regions", regions) for regions in ("mean", "each")}
    info = manifest(trained.made(NETWORK, "--width 8 --regions mean --choose regions"))["info"]
    assert info["tried"] == [{"part": "regions", "validation_mrr": expected, "chosen": max(expected, key=expected.get)}]
    assert info["architecture"]["regions"] == info["tried"][0]["chosen"]


def test_an_interrupted_search_resumes_to_the_same_result(trained, monkeypatch):
    command = f"{TRAIN} --epochs 3 --fusion linear --choose bands --ensemble 2 --no-refit"
    expected = manifest(trained.made(command))["files"]
    trained.ok(TRAIN)
    trained.ok("clean --models --yes")
    epochs_run, run_epoch = [], Trainer.run_epoch

    def interrupted_once(trainer):
        epochs_run.append(len(trainer.state.history) + 1)
        if len(epochs_run) == 5:
            raise KeyboardInterrupt
        run_epoch(trainer)

    monkeypatch.setattr("stages.train.fitting.CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Trainer, "run_epoch", interrupted_once)
    assert trained.run(command).exit_code != 0
    assert manifest(trained.made(command))["files"] == expected
    assert epochs_run == [1, 2, 3, 1, 2, 2, 3, 1, 2, 3]


def test_a_joint_model_is_trained_once_and_differs_only_in_each_subjects_layer(trained):
    assert trained.builds("train --joint --epochs 2") == ["model"] * 3 + ["shared"]
    results = trained.json("eval")["results"]
    assert {(result["split"], result["protocol"]) for result in results} == {("joint", "zero-shot")}
    one, two, _ = (trained.workspace / "artifacts/model" / result["run"] for result in results)
    assert changed(one, two) == {"personal"} and weights(one)["personal"].shape == (1, 17, 17)
    shared = weights(first(trained.workspace, "shared/*"))["personal"]
    np.testing.assert_array_equal(weights(two)["personal"][0], shared[1])
    for path in trained.data.rglob("*test.npy"):
        scramble(path, "preprocessed_eeg_data")
    assert not changed(one, trained.made("train --joint --epochs 2"))


@pytest.mark.parametrize(
    ("option", "part"), [("--adapt 24 --encoder ved", "personal"), ("--mean-shift --encoder ved", "shift")]
)
def test_calibration_changes_one_part_from_training_trials_and_is_labelled(trained, option, part):
    uncalibrated = trained.made(TRAIN, "--loso --joint --encoder ved")
    assert trained.json("eval")["results"][0]["protocol"] == "zero-shot"
    command = f"{TRAIN} --loso --joint {option}"
    assert trained.builds(command) == ["model"]
    calibrated = trained.made(command)
    assert changed(uncalibrated, calibrated) == {part}
    assert trained.json("eval")["results"][0]["protocol"] == "calibrated"
    assert "Calibrated on 48 of this subject's training trials" in trained.ok("eval").stdout
    scramble(first(trained.data, "sub-03/*test.npy"), "preprocessed_eeg_data")
    assert not changed(calibrated, trained.made(command))


def test_best_across_subjects_uses_the_methods_for_that(trained):
    best = "--preset best --loso --ensemble 1"
    model = manifest(trained.made(TRAIN, best))
    assert all(model["settings"][name] for name in ("multi_positive", "mixup", "mean_shift"))
    assert trained.json("eval")["results"][0]["protocol"] == "calibrated"
    trained.ok(TRAIN, best, "--no-mean-shift")
    assert trained.json("eval")["results"][0]["protocol"] == "zero-shot"


def test_a_braindecode_model_is_an_encoder(trained):
    eegnet = pytest.importorskip("braindecode.models").EEGNet(n_chans=17, n_times=250, n_outputs=1024)
    stored = weights(trained.made(TRAIN, "--preset full-second --encoder braindecode:EEGNet"))
    assert {name.removeprefix("encoder.0.") for name in stored if name.startswith("encoder")} == set(
        eegnet.state_dict()
    )
    assert trained.json("eval")["results"][0]["n_candidates"] == 6
    assert "Did you mean 'EEGNet'?" in trained.fails(TRAIN, "--encoder braindecode:eegnett")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mean-shift", "Add --loso"),
        ("--preset linear --fusion centre", "not one copy"),
        ("--mixup", "need several subjects"),
        ("--picture-map adapter", "needs --picture-map linear"),
        ("--preset ridge --ensemble 2", "closed form"),
        ("--preset paper --fusion bank", "--blend pixels takes --fusion original"),
        ("--image-network frozen", "is for --blend pixels"),
        ("--adapt 500", "has 24 training pictures"),
        ("--preset upb", "choose from default"),
    ],
)
def test_parts_that_do_not_fit(trained, options, message):
    assert message in trained.fails(TRAIN, options)


def test_attention_needs_regions(trained):
    trained.ok("features --grid 1")
    assert "these features have only one" in trained.fails(TRAIN)


def test_an_option_that_cannot_take_effect_is_pointed_out(trained):
    assert "bands is False" in trained.ok(TRAIN, "--preset ridge --bands").stderr


def test_a_preset_does_not_call_for_the_default_stages(empty, simulated):
    empty.with_data(simulated("nice")).ok(TRAIN, "--preset nice")
    shutil.rmtree(empty.data)
    assert empty.builds("run") == ["scores"]
    assert {artifact["state"] for artifact in empty.json("status")["artifacts"]} == {"current"}


def test_only_runs_of_one_method_are_averaged(trained):
    base, reseeded, ablated = (trained.made(TRAIN, options).name for options in ("", "--seed 1", "--no-bands"))
    assert trained.json("eval --run", base, reseeded)["mean"]["n_subjects"] == 1
    assert trained.json("eval --run", base, ablated)["mean"] is None
