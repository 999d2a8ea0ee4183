import shutil

import numpy as np
import pytest
import xxhash
from helpers import edited, first


@pytest.mark.parametrize("layout", ["raw", "authors-17", "nice", "ubp"])
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_file_is_named(empty, simulated, layout, keep):
    path = first(empty.with_data(simulated(layout)).data, "sub-01/**/*train*.*")
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    assert str(path) in empty.fails("preprocess things-eeg")
    assert not empty.workspace.exists()


def test_an_error_page_saved_as_data_is_named(empty, simulated):
    first(empty.with_data(simulated("authors-17")).data, "*test.npy").write_text("<html>Quota exceeded</html>")
    assert "<html>" in empty.fails("preprocess things-eeg")


@pytest.mark.parametrize("command", ["preprocess things-eeg", "saliency", "train", "run"])
def test_a_folder_without_data_is_named(empty, command):
    assert str(empty.data) in empty.fails(command)
    assert not empty.workspace.exists()


def test_a_wrong_folder_is_refused_even_after_a_right_one(trained):
    assert "no THINGS-EEG2 recordings" in trained.fails("preprocess things-eeg --source nowhere")
    assert "--images" in trained.fails("preprocess things-eeg --images nowhere")


def test_archives_that_are_still_packed_are_pointed_out(empty):
    empty.data.mkdir(parents=True)
    (empty.data / "sub-01.zip").write_bytes(b"PK")
    assert "Unpack sub-01.zip" in empty.fails("preprocess things-eeg")


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        ("nice", "--subject 7", "no sub-07. Give --subject one of: sub-01, sub-02, sub-03"),
        ("nice", "--subject three", "no sub-three. Give --subject one of: sub-01"),
        ("nice", "--subject 3.5", "write a subject as 3, 03 or sub-03"),
        ("raw", "--channels Fz", "no channel 'Fz'"),
        ("nice", "--channels POzz", "Did you mean 'POz'?"),
        ("authors-17", "--channels Cz", "Pz P3 P7 O1"),
        ("nice", "--tmin -0.1", "covers 0 to 1 s"),
        ("authors-17", "--tmax 1", "covers -0.2 to 0.8 s"),
        ("raw", "--tmax 250", "in seconds"),
        ("raw", "--tmin 0.3", "Put tmin before tmax"),
        ("raw", "--tmax nan", "finite"),
        ("raw", "--tmax 0.002", "fewer than two samples"),
        ("raw", "--day 4", "no day 4"),
        ("nice", "--day 1", "does not say on which day"),
        ("nice", "--sfreq 100", "already whitened and at 250 Hz"),
        ("raw", "--test-repetitions 7", "the most is 6"),
        ("raw", "--release ubp", "as raw, not as ubp"),
    ],
)
def test_an_option_that_the_data_cannot_meet(empty, simulated, layout, options, message):
    assert message in empty.fails("preprocess things-eeg --source", simulated(layout), options)
    assert not empty.folders()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("layout", "key"), [("raw", "raw_eeg_data"), ("authors-17", "preprocessed_eeg_data")])
def test_values_that_are_not_finite_are_located(empty, simulated, layout, key, bad):
    path = first(empty.with_data(simulated(layout)).data, "*eeg_test.npy")
    with edited(path) as content:
        content[key][..., content["ch_names"].index("PO3"), 1600 if layout == "raw" else 30] = bad
    assert f"{path} has NaN or infinite values in channel PO3" in empty.fails("preprocess things-eeg")


def test_an_event_code_without_a_picture(empty, simulated):
    with edited(first(empty.with_data(simulated("raw")).data, "raw_eeg_test.npy")) as content:
        content["raw_eeg_data"][-1, 1400] = 34463  # what 99999 becomes in 16 bits
    assert "event code 34463" in empty.fails("preprocess things-eeg")


def test_rows_that_do_not_match_the_pictures(empty, simulated):
    with edited(first(empty.with_data(simulated("authors-17")).data, "*training.npy")) as content:
        content["preprocessed_eeg_data"] = content["preprocessed_eeg_data"][1:]
    assert "has 23 images" in empty.fails("preprocess things-eeg")


def test_times_that_do_not_fit_the_samples(empty, simulated):
    with edited(first(empty.with_data(simulated("authors-17")).data, "*training.npy")) as content:
        content["times"] = content["times"][1:]
    assert "99 'times' do not fit its 100 samples" in empty.fails("preprocess things-eeg")


def test_half_of_a_download(empty, simulated):
    first(empty.with_data(simulated("authors-17")).data, "*test.npy").unlink()
    assert "lacks its test file" in empty.fails("preprocess things-eeg")


def test_a_broken_picture_is_named(trained):
    path = first(trained.data, "*.jpg")
    path.write_bytes(path.read_bytes()[:900])
    assert str(path) in trained.fails("saliency")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("preprocess things-fmri", "choose from things-eeg"),
        ("saliency --backend deep", "choose from fine-grained, spectral-residual"),
        ("saliency --w0 2", "less than or equal to 1"),
        ("features --layer 9", "choose from stage1"),
        ("features --weights none.bin", "no weights file"),
        ("train --subject 9", "no sub-09"),
        ("train --epochs 0", "greater than 0"),
        ("train --wavelet db4", "continuous PyWavelets name"),
        ("train --subject 3 --learning-rate 1e30", "not finite"),
        ("train --subject 3 --epochs 3 --learning-rate 1000", "lower learning rate"),
        ("eval --csv data", ": data. "),
        ("eval --subject 1", "Run 'caia train --subject sub-01 --epochs 2'"),
        ("eval --topk 0", "whole numbers from 1 up"),
        ("eval --run ffffff", "no model with key"),
        ("eval --scores none.npy", "none.npy"),
    ],
)
def test_a_wrong_option(trained, command, message):
    assert message in trained.fails(command)


def test_eval_before_training(empty):
    assert "Run 'caia train' first" in empty.fails("eval")


def test_loso_needs_others_of_the_same_kind(trained, simulated):
    trained.ok("preprocess things-eeg --subject 3")
    assert "--loso needs other subjects" in trained.fails("train --loso")
    shutil.copytree(first(simulated("authors-17"), "sub-01"), trained.data / "more/sub-04")
    trained.ok("preprocess things-eeg --subject 3 4")
    assert "differ in sfreq" in trained.fails("train --loso")


def test_a_broken_picture_met_late_leaves_nothing_half_written(empty):
    empty.ok("simulate things-eeg data/things-eeg --images 40 --subjects 1 --days 1 --test-showings 1")
    path = first(empty.data, "*.jpg")
    # Pictures are worked through in order of their hash, so this one comes after the first block is stored.
    path.write_bytes(max((b"broken %d" % number for number in range(200)), key=xxhash.xxh3_128_hexdigest))
    assert str(path) in empty.fails("saliency")
