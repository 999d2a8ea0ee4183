"""Responses that are not scalp EEG: one value a trial, and spike counts over time."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import array, manifest
from signals import describe
from travel import save_tiny_backbone

from stages.train.data import held_out_concepts

SHOWN = [f"{split}{number:02}" for split, count in (("train", 12), ("test", 3)) for number in range(count)] * 2
COUNTS = np.random.default_rng(0).poisson(0.8, (len(SHOWN), 5, 12))
MEANS = (COUNTS[:15] + COUNTS[15:]) / 2


def save(project, responses, shown=SHOWN, **sidecar):
    stem = describe(project, "units", shown, None)
    np.save(stem, responses)
    if sidecar:
        stem.with_suffix(".json").write_text(json.dumps(sidecar))
    return project


def epochs_in(artifact):
    return np.concatenate([array(artifact, f"{split}_epochs") for split in ("train", "test")])


@pytest.mark.parametrize("stored", [np.ascontiguousarray, np.asfortranarray, np.atleast_3d, np.uint8, np.float16])
def test_one_value_a_trial_needs_no_sidecar_and_no_option(empty, stored):
    np.save(save(empty, stored(COUNTS[:, :, 0])).root / "data/custom/labels.npy", np.arange(30))
    made = empty.made("preprocess custom")
    np.testing.assert_array_equal(epochs_in(made), MEANS[:, :, :1])
    info = manifest(made)["info"]
    assert (info["whitener"], info["quality"]["flat_channels"], len(info["cautions"])) == ("none", [], 1)
    assert "no time axis" in empty.ok("preprocess custom").stdout and "no time axis" in empty.ok("inspect data").stdout


@pytest.mark.parametrize("rate", [10, 20])
@pytest.mark.parametrize("scale", [1, 0.05])
def test_spike_counts_and_rates_are_averaged_as_they_are(empty, rate, scale):
    made = save(empty, COUNTS * scale, sfreq=rate, tmin=-4 / rate).made("preprocess custom --tmax", 6 / rate)
    np.testing.assert_allclose(epochs_in(made), scale * MEANS[:, :, 4:11], rtol=1e-6)


def test_a_baseline_is_subtracted_from_counts_only_when_asked_for_and_from_voltages_always(empty):
    expected = MEANS[:, :, 4:10] - MEANS[:, :, :5].mean(2, keepdims=True)
    made = save(empty, COUNTS, sfreq=20, tmin=-0.2).made("preprocess custom --baseline")
    np.testing.assert_allclose(epochs_in(made), expected, atol=1e-6)
    unsigned = save(empty, np.uint16(COUNTS + 4000), sfreq=20, tmin=-0.2).made("preprocess custom --whiten none")
    np.testing.assert_allclose(epochs_in(unsigned), expected, atol=1e-6)


def test_counts_keep_their_key_once_they_are_deleted(empty):
    made = save(empty, COUNTS, sfreq=20, tmin=-0.2).made("preprocess custom")
    (empty.root / "data/custom/units.npy").unlink()
    assert empty.made("preprocess custom --subject 1") == made


def test_trials_that_are_nothing_but_nan_are_counted_and_left_out(empty):
    responses = COUNTS[:, :, 0].astype(float)
    responses[15] = np.nan
    made = save(empty, responses).made("preprocess custom")
    np.testing.assert_array_equal(epochs_in(made)[0, :, 0], COUNTS[0, :, 0])
    assert manifest(made)["info"]["quality"]["trials"]["train"]["dropped"] == {"nothing but NaN": 1}
    responses[16, 0] = np.nan
    assert "NaN or infinite values in channel ch001" in save(empty, responses).fails("preprocess custom")


def test_what_needs_a_time_axis_is_refused(empty):
    assert "no time axis, which --lowpass needs" in save(empty, COUNTS[:, :, 0]).fails("preprocess custom --lowpass 9")
    assert "trials first and channels second" in save(empty, COUNTS[:, :, 0].T).fails("preprocess custom")


def test_one_value_a_trial_goes_through_every_command(empty):
    shown = [f"{split}{number:02}" for split, count in (("train", 20), ("test", 4)) for number in range(count)] * 2
    save(empty, np.random.default_rng(0).poisson(3, (len(shown), 5)), shown)
    save_tiny_backbone(empty.root)
    (empty.root / "caia.toml").write_text("[features]\nbackbone = 'timm:test_vit'\nweights = 'tiny.safetensors'")
    for command in ("preprocess custom", "train --epochs 1", "eval --repetitions auto", "report", "export-model"):
        empty.ok(command)
    assert "0 failed" in empty.ok("audit").stdout
    events = "--table data/custom/units.csv --repetitions all --last"
    empty.ok("decode caia-model data/custom/units.npy --gallery data/custom/pictures --scores s.npy", events)
    (scores,) = empty.workspace.glob("artifacts/scores/*")
    np.testing.assert_allclose(np.load(empty.root / "s.npy")[20:, :4], array(scores, "scores"), atol=2e-3)


def test_a_joint_model_serves_a_subject_who_saw_none_of_the_validation_concepts(empty):
    names = [f"train{number:02}" for number in range(20)]
    unseen = held_out_concepts(np.array(names))
    for subject, pictures in (("sub-01", names), ("sub-02", np.setdiff1d(names, unseen))):
        shown = [*pictures, "test00", "test01"]
        np.save(describe(empty, f"{subject}_units", shown, None), np.random.default_rng(0).poisson(3, (len(shown), 5)))
    save_tiny_backbone(empty.root)
    (empty.root / "caia.toml").write_text("[features]\nbackbone = 'timm:test_vit'\nweights = 'tiny.safetensors'")
    empty.ok("preprocess custom")
    model = manifest(empty.made("train --preset linear --joint --subject 2"))
    assert [Path(concept).stem for concept in model["info"]["validation_concepts"]] == unseen.tolist()
    assert empty.json("eval")["results"][0]["n_candidates"] == 2
