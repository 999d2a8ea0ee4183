import csv
import json
import re
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
from helpers import array, first
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from travel import GALLERY, SIMULATE, TEST, TRAIN, scores_of

from stages.errors import CaiaError
from stages.portable import Decoder
from stages.portable.confidence import calibrate
from stages.portable.ranking import Evidence
from stages.workspace.checksums import sealed

BY_PICTURE = "--table data/custom/sub-01/day1_test.csv --repetitions all --last --top 6"


def evaluated(project):
    (result,) = project.json("eval")["results"]
    scores = (path for path in project.workspace.glob("artifacts/scores/*") if result["run"] in manifest_text(path))
    return array(next(scores), "scores")


def manifest_text(artifact):
    return (artifact / "manifest.json").read_text()


def decoded(project, recording=TEST, options=BY_PICTURE):
    found = project.json("decode caia-model", recording, GALLERY, options)
    return np.array(scores_of(sorted(found["events"], key=lambda event: event["marker"]), found["pictures"]))


def raw_of(project, name=TEST):
    return mne.io.read_raw(project.root / name, preload=True, verbose="error")


def epochs_of(raw, tmin=-0.2, tmax=1.0):
    events, names = mne.events_from_annotations(raw, verbose="error")
    return mne.Epochs(raw, events, names, tmin, tmax, verbose="error")


def matrix(rankings):
    return np.array([ranking.scores for ranking in rankings])


@pytest.fixture(scope="module")
def decoder(exported_once, tmp_path_factory):
    root = exported_once.root
    return Decoder(root / "caia-model", root / "gallery", tmp_path_factory.mktemp("cache"))


@pytest.mark.parametrize(
    ("preprocess", "train"),
    [
        ("", ""),
        ("--highpass 1 --lowpass 40 --trigger-delay 0.016 --reference average --bad-channels Oz", "--ensemble 2"),
        ("--sfreq 1000 --whiten none --tmin 0.05 --tmax 0.1 --notch 50 --reference Cz", "--preset ridge"),
        ("--whiten selected", "--blend pixels --image-network small --fusion linear"),
    ],
)
def test_decode_scores_as_eval_does(exported, preprocess, train):
    exported.ok("preprocess custom", preprocess)
    exported.ok("train --epochs 1", train)
    exported.ok("export-model --overwrite")
    expected = evaluated(exported)
    np.testing.assert_allclose(decoded(exported), expected, atol=1e-3 * expected.std())


def test_decode_rejects_the_trials_that_preprocess_does(exported):
    raw = raw_of(exported)
    onset = round(raw.annotations.onset[-1] * 1000)
    raw[raw.ch_names.index("Fp1"), onset + 240 : onset + 245] = 0.01
    raw.save(exported.root / TEST, overwrite=True, verbose="error")
    exported.ok("preprocess custom --reject 2000")
    exported.ok("train --epochs 1")
    exported.ok("export-model --overwrite")
    found = exported.json("decode caia-model", TEST, GALLERY, BY_PICTURE)
    skipped = [event for event in found["events"] if "problem" in event]
    assert [(event["onset"], event["problem"]) for event in skipped] == [
        (onset / 1000, "over the model's limit of --reject")
    ]
    kept = sorted((event for event in found["events"] if "top" in event), key=lambda event: event["marker"])
    np.testing.assert_allclose(scores_of(kept, found["pictures"]), evaluated(exported), atol=1e-4)


def test_a_model_of_filtered_epochs_decodes_them_as_eval_does(exported):
    shutil.rmtree(exported.root / "data")
    exported.ok(SIMULATE, "--layout epochs")
    exported.ok("preprocess custom --lowpass 40")
    exported.ok("train --epochs 1")
    exported.ok("export-model --overwrite")
    path = first(exported.root, "*test*epo.fif")
    mne.read_epochs(path, verbose="error").metadata.to_csv(exported.root / "trials.csv", index=False)
    scores = decoded(exported, path, "--table trials.csv --repetitions all --last --top 6")
    np.testing.assert_allclose(scores, evaluated(exported), atol=1e-4)


def test_a_model_of_published_epochs_decodes_that_release_and_no_raw_file(trained, exported_once):
    trained.ok("export-model")
    (trained.root / "gallery").symlink_to(first(trained.data, "test_images"))
    scores = decoded(trained, first(trained.data, "sub-03/*test.npy"), "--repetitions all --last --top 6")
    np.testing.assert_allclose(scores, evaluated(trained), atol=1e-4)
    assert "published epochs" in trained.fails("decode caia-model", exported_once.root / TEST, GALLERY)


def test_the_whitener_is_pooled_over_days_unless_one_is_named(exported, simulated):
    from safetensors.numpy import load_file

    epochs = exported.with_data(simulated("raw")).made("preprocess things-eeg")
    exported.ok("train --epochs 1")
    one, two = array(epochs, "whitener")
    for option, expected in (("", (one + two) / 2), ("--day 2", two)):
        (model,) = exported.json("export-model --overwrite", option)["models"]
        np.testing.assert_allclose(load_file(exported.root / "caia-model/weights.safetensors")["whitener"], expected)
    # A second at 1,000 Hz is resampled, and the window ends at 248 ms.
    needs = {"rate": 1000, "samples_before_marker": 200, "samples_after_marker": 1000, "samples_past_window": 752}
    assert model["signal"]["needs"] == needs
    assert "has days 1 2, not 3" in exported.fails("export-model --day 3")
    events = exported.json("decode caia-model", first(exported.data, "raw_eeg_test.npy"), GALLERY, "--marker 4")
    assert {event["marker"] for event in events["events"]} == {"4"}


def test_the_folder_works_alone_and_holds_only_json_and_safetensors(exported):
    expected = decoded(exported)
    shutil.move(exported.root / TEST, exported.root / "new_raw.fif")
    shutil.move(exported.root / "data/custom/sub-01/day1_test.csv", exported.root / "new.csv")
    for folder in ("data", "caia-workspace"):
        shutil.rmtree(exported.root / folder)
    (exported.root / "tiny.safetensors").unlink()
    assert {path.suffix for path in (exported.root / "caia-model").iterdir()} == {".json", ".safetensors"}
    alone = decoded(exported, "new_raw.fif", "--table new.csv --repetitions all --last --top 6")
    np.testing.assert_allclose(alone, expected, atol=0.05 * expected.std())


def test_test_recordings_do_not_shape_the_export(exported):
    raw = raw_of(exported).apply_function(lambda signal: -3 * signal[::-1], verbose="error")
    raw.save(exported.root / TEST, overwrite=True, verbose="error")
    exported.ok("run")
    exported.ok("export-model --out again")
    before, after = (json.loads((exported.root / name / "model.json").read_text()) for name in ("caia-model", "again"))
    assert before.pop("run") != after.pop("run") and before.pop("checksum") != after.pop("checksum")
    assert before == after


def test_the_documented_python_lines_rank_epochs_as_the_command_ranks_the_file(exported, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/decode.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len([line for line in code.splitlines() if line]) == 3
    monkeypatch.chdir(exported.root)
    Path("pictures").symlink_to("gallery")
    exec(code, names := {"epochs": epochs_of(raw_of(exported))})
    exported.ok("decode caia-model", TEST, GALLERY, "--scores scores.npy")
    np.testing.assert_allclose(matrix(names["rankings"]), np.load("scores.npy"), atol=1e-5)


def test_a_score_depends_on_its_own_trial_alone(decoder, exported_once):
    epochs = epochs_of(raw_of(exported_once)).load_data()
    assert (matrix(decoder.decode(epochs[[7, 2]])) == matrix(decoder.decode(epochs))[[7, 2]]).all()


def test_other_order_spelling_and_extra_channels_change_nothing(decoder, exported_once):
    raw = raw_of(exported_once)
    expected = matrix(decoder.decode(raw))
    extra = mne.io.RawArray(np.ones((1, raw.n_times)), mne.create_info(["I9"], 1000, "eeg"), verbose="error")
    raw.add_channels([extra], force_update_info=True).reorder_channels(raw.ch_names[::-1])
    raw.rename_channels(lambda name: f"EEG {name.upper()}-Ref")
    np.testing.assert_allclose(matrix(decoder.decode(raw)), expected, atol=1e-6)


def test_another_rate_gives_the_same_scores_if_it_holds_the_frequencies(decoder, exported_once):
    names, random = raw_of(exported_once).ch_names, np.random.default_rng(0)
    hertz, sizes = random.uniform(1, 70, (20, 1)), random.normal(0, 3e-6, (63, 20))

    def scores_at(rate):
        waves = sizes @ np.cos(2 * np.pi * hertz * np.arange(5 * rate) / rate) + 0.01  # an amplifier's offset
        raw = mne.io.RawArray(waves, mne.create_info(names, rate, "eeg"), verbose="error")
        return matrix(decoder.decode(epochs_of(raw.set_annotations(mne.Annotations([1, 2, 3], 0, "a")))))

    expected = scores_at(1000)
    for rate in (250, 256, 500, 2048):
        np.testing.assert_allclose(scores_at(rate), expected, atol=0.02 * expected.std(), err_msg=str(rate))
    with pytest.raises(CaiaError, match=r"200 Hz.*Record at 250 Hz or more"):
        scores_at(200)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: raw.drop_channels(["Fp1"]), r"lacks 1 of the 63 channels .*Fp1"),
        (lambda raw: raw.apply_function(lambda volts: volts * 1e6), "larger than in training, so check the unit"),
        (lambda raw: raw.apply_function(lambda volts: volts * np.nan), "NaN or infinite values: 19"),
        (lambda raw: epochs_of(raw, tmax=0.5), r"covers -0.2 to 0.5 s.* needs -0.2 to 1 s"),
        (lambda raw: raw.filter(1, 20, verbose="error"), "passes 1 to 20 Hz, not 0.1 to 100"),
        (lambda raw: raw.set_eeg_reference(verbose="error"), "another reference"),
        (lambda raw: epochs_of(raw.set_eeg_reference(projection=True, verbose="error")), "another reference"),
        (lambda raw: raw.get_data(), "not ndarray"),
        (lambda raw: raw.set_annotations(None), "has no markers"),
    ],
)
def test_a_recording_that_cannot_be_adapted_exactly_is_refused(decoder, exported_once, spoil, message):
    with pytest.raises(CaiaError, match=message):
        decoder.decode(spoil(raw_of(exported_once)))


def test_the_training_files_projector_travels_with_the_model(exported):
    plain = raw_of(exported)
    for name in (TRAIN, TEST):
        projected = raw_of(exported, name).set_eeg_reference(projection=True, verbose="error")
        projected.save(exported.root / name, overwrite=True, verbose="error")
    exported.ok("run")
    exported.ok("export-model --overwrite")
    plain.save(exported.root / "plain_raw.fif", verbose="error")
    projected.apply_proj(verbose="error").save(exported.root / "applied_raw.fif", verbose="error")
    for recording in (TEST, "plain_raw.fif", "applied_raw.fif"):
        np.testing.assert_allclose(decoded(exported, recording), evaluated(exported), atol=1e-3, err_msg=recording)


def test_a_small_headset_serves_a_model_of_its_channels_but_not_with_a_baseline_that_it_lacks(exported):
    exported.ok("preprocess custom --channels O1 Oz O2 --whiten selected --bad-channels Fp1 --no-baseline")
    exported.ok("train --epochs 1")
    exported.ok("export-model --overwrite")
    small = raw_of(exported).pick(["O1", "Oz", "O2"])
    small.save(exported.root / "small_raw.fif", verbose="error")
    np.testing.assert_allclose(decoded(exported, "small_raw.fif"), evaluated(exported), atol=1e-4)
    epochs_of(small).save(exported.root / "small-epo.fif", verbose="error")
    assert "baseline was subtracted" in exported.fails("decode caia-model small-epo.fif", GALLERY)


def test_recalibration_keeps_its_runs_bad_channels_and_knows_its_trials_in_any_form(exported):
    decoder, raw = (
        Decoder(exported.root / "caia-model", exported.root / "gallery", exported.workspace),
        raw_of(exported, TRAIN),
    )
    raw.info["bads"] = ["Oz"]
    decoder.recalibrate(raw)
    spoilt = raw_of(exported).apply_function(lambda volts: volts[::-1], "Oz")
    np.testing.assert_allclose(matrix(decoder.decode(spoilt)), matrix(decoder.decode(raw_of(exported))), atol=1e-6)
    with pytest.raises(CaiaError, match="another run"):
        decoder.decode(epochs_of(raw_of(exported, TRAIN)), "all")


def test_an_error_cannot_steer_the_terminal(exported):
    raw_of(exported).set_annotations(mne.Annotations([1], 0, ["\x1b]0;x"])).save(exported.root / "a_raw.fif")
    assert "'?]0;x'" in exported.fails("decode caia-model a_raw.fif", GALLERY, "--marker 9")


def test_events_in_bad_stretches_and_at_the_ends_are_listed_as_skipped(decoder, exported_once):
    raw = raw_of(exported_once)
    raw.set_annotations(mne.Annotations([0.1, 1, 3, 3.5, 6.5], [0, 0, 0, 0.1, 0], ["a", "b", "c", "BAD_blink", "d"]))
    near = "too near a gap or an end of the recording"
    assert [each.problem for each in decoder.decode(raw)] == [near, None, "in a stretch marked bad", near]


def test_recalibration_learns_the_whitener_that_preprocess_would(exported):
    decoder = Decoder(exported.root / "caia-model", exported.root / "gallery", exported.workspace)
    stored, raw = decoder.model.whitener, raw_of(exported, TRAIN).apply_function(lambda volts: 3 * volts)
    decoder.recalibrate(raw, table=exported.root / "data/custom/sub-01/day1_train.csv")
    # Preprocess weighs pictures equally, and a few are shown once more than the rest.
    np.testing.assert_allclose(decoder.model.whitener, stored / 3, atol=0.01 * np.abs(stored / 3).max())
    assert exported.json("decode caia-model", TEST, GALLERY, "--recalibrate", TRAIN)["recalibrated"]
    shutil.copy(exported.root / TRAIN, exported.root / "copy_raw.fif")
    assert "another run" in exported.fails("decode caia-model copy_raw.fif", GALLERY, "--recalibrate", TRAIN)
    assert "19 usable trials" in exported.fails("decode caia-model", TRAIN, GALLERY, "--recalibrate", TEST)


def test_a_channel_named_bad_no_longer_counts(exported):
    expected = decoded(exported, options=f"{BY_PICTURE} --bad-channels oz")
    raw = raw_of(exported).apply_function(lambda volts: volts[::-1] * 50, "Oz")
    raw.save(exported.root / TEST, overwrite=True, verbose="error")
    np.testing.assert_allclose(decoded(exported, options=f"{BY_PICTURE} --bad-channels oz"), expected, atol=1e-5)
    assert "Did you mean 'Oz'" in exported.fails("decode caia-model", TEST, GALLERY, "--bad-channels Ozz")


def test_confidences_sum_to_one_and_say_when_validation_does_not_cover_them(exported):
    (exported.root / "gallery/=1+1.jpg").write_bytes(first(exported.root / "gallery", "*.jpg").read_bytes())
    command = "decode caia-model", TEST, GALLERY, "--marker 50 --repetitions all --top 99 --csv out.csv"
    events = exported.json(*command)["events"]
    assert [sum(each["confidence"] for each in event["top"]) for event in events] == pytest.approx([1, 1, 1])
    # Validation has 4 pictures, each shown twice.
    assert [(event["repetitions"], event["calibrated"]) for event in events] == [(1, False), (2, False), (3, False)]
    with (exported.root / "out.csv").open() as file:
        assert "'=1+1.jpg" in {row["picture"] for row in csv.DictReader(file)}
    for folder in sorted((exported.root / "gallery").glob("scene*"))[2:]:
        shutil.rmtree(folder)
    assert [event["calibrated"] for event in exported.json(*command)["events"]] == [True, True, True]


@pytest.mark.parametrize("lead", [0, 1, 2.5])
def test_calibration_finds_the_sharpness_that_theory_gives(lead):
    """With normal scores, the odds of a candidate are exp(lead / variance * score)."""
    random = np.random.default_rng(0)
    validation, test = (0.1 * (random.normal(size=(600, 600)) + lead * np.eye(600)) for _ in range(2))
    calibration = calibrate({1: [validation]})
    in_theory = max(0, validation.diagonal().mean() / 0.01)  # a sharpness is never negative
    for size in (10, 600):
        assert calibration.sharpness_at(1, size) == pytest.approx(in_theory, rel=0.1, abs=0.8)
    confidence = softmax(calibration.sharpness_at(1, 600) * test, axis=1).max(1)
    assert confidence.mean() == pytest.approx((test.argmax(1) == np.arange(600)).mean(), abs=0.04)


def test_a_faultless_small_validation_does_not_give_certainty():
    sharpness = calibrate({1: [np.eye(4)]}).sharpness_at(1, 4)
    assert softmax(sharpness * np.eye(4)[0])[0] == pytest.approx(5 / 6, abs=0.01)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-99, 99))), st.none() | st.integers(1, 4))
def test_evidence_is_the_mean_of_a_markers_latest_showings(showings, limit):
    evidence = Evidence(limit)
    for at, (marker, value) in enumerate(showings):
        mine = [each for name, each in showings[: at + 1] if name == marker][-(limit or len(showings)) :]
        mean, count = evidence.add(marker, np.full((1, 1), value, np.float32))
        assert (mean.item(), count) == (pytest.approx(np.mean(mine)), len(mine))


def test_a_damaged_newer_or_missing_model_and_a_poor_gallery_are_refused(exported):
    command, card = ("decode caia-model", TEST, GALLERY), exported.root / "caia-model/model.json"
    stored = json.loads(card.read_text())
    wider = {name: stored[name] | {"components": 77} for name in ("architecture", "linear") if stored[name]}
    for change, message in (({"format_version": 99}, "newer"), ({"signal": 1}, "damaged"), (wider, "not describe")):
        card.write_text(json.dumps(sealed(stored | change)))
        assert message in exported.fails(*command)
    card.write_text(json.dumps(stored))
    assert "has 0 pictures" in exported.fails("decode caia-model", TEST, "--gallery nowhere")
    assert "no marker '99'" in exported.fails(*command, "--marker 99")
    assert "no recording" in exported.fails("decode caia-model nothing.fif", GALLERY)
    assert "has no model.json" in exported.fails("decode gallery", TEST, GALLERY)
    weights = exported.root / "caia-model/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert "weights.safetensors is missing or damaged" in exported.fails(*command)


def test_export_replaces_no_other_files_and_refuses_a_paired_model(exported):
    assert "holds other files" in exported.fails("export-model --out gallery")
    exported.ok("train --epochs 1 --protocol paired")
    assert "is paired" in exported.fails("export-model")


def test_clean_keeps_what_was_exported_from_the_current_model(exported):
    def states():
        return [each["state"] for each in exported.json("status")["artifacts"] if each["stage"] == "portable"]

    assert states() == ["current"]
    exported.ok("train --epochs 2")
    assert states() == ["unused"]
