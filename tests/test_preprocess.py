import shutil

import numpy as np
import pytest
import torch
from baselines import POSTERIOR, mne_preprocess
from helpers import TINY, array, edited, first, manifest


def assert_same_epochs(artifact, expected, tolerance):
    for split in ("train", "test"):
        found = array(artifact, f"{split}_epochs")
        np.testing.assert_allclose(found, expected[split], rtol=0, atol=tolerance)


def epochs_of(artifact):
    return {split: array(artifact, f"{split}_epochs") for split in ("train", "test")}


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ("", {}),
        ("--tmax 1 --channels cz Oz,FP1", {"window": (0, 1), "channels": ["Cz", "Oz", "Fp1"]}),
        ("--whiten selected --sfreq 100 --tmin -0.2", {"whiten": "selected", "sfreq": 100, "window": (-0.2, 0.25)}),
        ("--tmin -0.3 --tmax 1.2", {"window": (-0.3, 1.2), "span": (-0.4, 1.2)}),
        ("--train-repetitions 1 --test-repetitions 1", {"limit": 1}),
    ],
)
def test_raw_equals_mne_and_scikit_learn(empty, simulated, options, reference):
    source = simulated("raw")
    made = empty.made("preprocess things-eeg --source", source, options)
    assert_same_epochs(made, mne_preprocess(sorted(source.glob("*/sub-01/ses-*")), **reference), 1e-4)


def test_unwhitened_epochs_stay_in_volts(empty, simulated):
    source = simulated("raw")
    made = empty.made("preprocess things-eeg --whiten none --source", source)
    assert_same_epochs(made, mne_preprocess(sorted(source.glob("*/sub-01/ses-*")), whiten="none"), 1e-9)


def test_extra_showings_are_dropped_as_the_authors_do_over_four_days(empty):
    empty.ok("simulate things-eeg data/things-eeg --subjects 1 --images 8 --exemplars 2 --test-images 2")
    days = sorted(empty.data.glob("*/sub-01/ses-*"))
    codes = np.load(days[0] / "raw_eeg_test.npy", allow_pickle=True).item()["raw_eeg_data"][-1]
    assert np.sum(codes == 1) > 20 and 99999 in codes
    made = empty.made("preprocess things-eeg")
    assert_same_epochs(made, mne_preprocess(days), 1e-4)
    assert set(array(made, "train_repetitions")) == {4} and set(array(made, "test_repetitions")) == {80}


def test_the_default_is_17_posterior_channels_over_250_ms(empty, simulated):
    made = empty.made("preprocess things-eeg --source", simulated("raw"))
    assert array(made, "channel").tolist() == POSTERIOR
    np.testing.assert_allclose(array(made, "time"), np.arange(63) / 250)


@pytest.mark.parametrize(("layout", "tolerance"), [("nice", 1e-4), ("ubp", 5e-3)])
def test_250_hz_releases_with_300_times_equal_the_raw_one(empty, simulated, layout, tolerance):
    raw = empty.made("preprocess things-eeg --source", simulated("raw"))
    made = empty.made("preprocess things-eeg --subject 1 --source", simulated(layout))
    assert_same_epochs(made, epochs_of(raw), tolerance)
    for name in ("train_image", "test_image", "time", "channel"):
        np.testing.assert_array_equal(array(made, name), array(raw, name))
    assert manifest(made)["info"]["release"] == layout


@pytest.mark.parametrize("layout", ["authors-17", "authors-63"])
def test_100_hz_releases_are_cut_by_time_and_name_and_never_whitened_again(empty, simulated, layout):
    source = simulated(layout)
    made = empty.made("preprocess things-eeg --source", source)
    stored = np.load(first(source, "*training.npy"), allow_pickle=True).item()
    rows = [stored["ch_names"].index(name) for name in POSTERIOR]
    expected = stored["preprocessed_eeg_data"].mean(1)[:, rows, 20:46]
    np.testing.assert_allclose(array(made, "train_epochs"), expected, atol=1e-5)
    info = manifest(made)["info"]
    assert (info["release"], info["sfreq"], info["whitener_saw_test"]) == (layout, 100, True)


@pytest.mark.parametrize("layout", ["raw", "authors-63"])
def test_the_stim_row_is_never_a_channel(empty, simulated, layout):
    made = empty.made("preprocess things-eeg --channels all --source", simulated(layout))
    assert len(array(made, "channel")) == 63 and "stim" not in array(made, "channel")
    assert "no channel 'stim'" in empty.fails("preprocess things-eeg --channels stim --source", simulated(layout))


def test_an_unnamed_64th_row_is_dropped_too(empty, simulated):
    before = epochs_of(empty.with_data(simulated("authors-63")).made("preprocess things-eeg --channels all"))
    for path in empty.data.rglob("preprocessed*.npy"):
        with edited(path) as content:
            content["ch_names"] = content["ch_names"][:-1]
    assert_same_epochs(empty.made("preprocess things-eeg --channels all"), before, 0)


def test_channel_order_key_spelling_and_file_names_do_not_matter(empty, simulated):
    before = epochs_of(empty.with_data(simulated("raw")).made("preprocess things-eeg"))
    path = first(empty.data, "raw_eeg_training.npy")
    with edited(path) as content:
        content["raw_eeg_data"], content["ch_names"] = content["raw_eeg_data"][::-1], content["ch_names"][::-1]
        content["ch_type"] = content.pop("ch_types")[::-1]
    path.rename(path.with_name("raw_eeg_train.npy"))
    path.with_name("._raw_eeg_training.npy").write_bytes(b"macOS")
    (empty.data / "raw_data").rename(empty.data / "Raw_data (1)")
    assert_same_epochs(empty.made("preprocess things-eeg"), before, 1e-4)


def test_a_release_is_known_by_its_content_not_its_name(empty, simulated):
    empty.with_data(simulated("ubp"))
    for split, name in (("train", "training"), ("test", "test")):
        path = first(empty.data, f"{split}.pt")
        path.rename(path.with_name(f"preprocessed_eeg_{name}.npy"))
    assert empty.json("preprocess things-eeg")["artifacts"][0]["release"] == "ubp"


def test_two_releases_in_one_folder_need_a_choice(empty, simulated):
    empty.with_data(simulated("raw"))
    shutil.copytree(simulated("authors-17") / "preprocessed_data", empty.data / "preprocessed_data")
    assert "as authors-17 and as raw" in empty.fails("preprocess things-eeg")
    assert empty.json("preprocess things-eeg --release raw")["artifacts"][0]["release"] == "raw"


@pytest.mark.parametrize(("layout", "tolerance"), [("raw", 1e-4), ("ubp", 5e-3)])
def test_one_day_holds_half_of_the_training_pictures(empty, simulated, layout, tolerance):
    made = empty.made("preprocess things-eeg --day 2 --source", simulated(layout))
    assert len(array(made, "train_image")) == 12
    assert_same_epochs(made, mne_preprocess(list(simulated("raw").glob("*/sub-01/ses-02"))), tolerance)


def test_a_download_of_one_day_works(empty):
    empty.ok("simulate things-eeg data/things-eeg --subjects 1", TINY, "--days 1")
    assert empty.json("preprocess things-eeg")["artifacts"][0]["images"] == {"train": 12, "test": 6}


def test_fewer_concepts_keep_their_rows(empty, simulated):
    whole = empty.made("preprocess things-eeg --subject 1 --source", simulated("nice"))
    part = empty.made("preprocess things-eeg --subject 1 --concepts 5 --source", simulated("nice"))
    np.testing.assert_array_equal(array(part, "train_epochs"), array(whole, "train_epochs")[:10])
    assert empty.json("saliency")["artifacts"][0]["pictures"] == 10 + 6


@pytest.mark.parametrize("layout", ["raw", "authors-17", "ubp"])
def test_a_missing_picture_is_named_and_shifts_no_other_row(empty, simulated, layout):
    whole = empty.with_data(simulated(layout)).made("preprocess things-eeg")
    lost = first(empty.data, "training_images/00002_*/*.jpg")
    lost.unlink()
    assert f"{lost.parent.name}/{lost.name}" in empty.fails("preprocess things-eeg")
    rest = empty.made("preprocess things-eeg --skip-missing-images")
    np.testing.assert_array_equal(array(rest, "train_image"), np.delete(array(whole, "train_image"), 2))
    # From raw files the whitener loses that picture's trials, which moves every value a little.
    expected = np.delete(array(whole, "train_epochs"), 2, axis=0)
    np.testing.assert_allclose(array(rest, "train_epochs"), expected, atol=0.5 if layout == "raw" else 0)


def test_without_metadata_a_listing_is_trusted_only_when_complete(empty, simulated):
    whole = empty.with_data(simulated("authors-17")).made("preprocess things-eeg")
    first(empty.data, "image_metadata.npy").unlink()
    first(empty.data, "training_images/00001_*").joinpath("Thumbs.db").write_bytes(b"Windows")
    assert empty.made("preprocess things-eeg") == whole
    lost = first(empty.data, "training_images/00002_*/*.jpg")
    lost.unlink()
    assert f"{lost.parent.name} in" in empty.fails("preprocess things-eeg --skip-missing-images")
    shutil.rmtree(lost.parent)
    assert "concept number 2 are missing" in empty.fails("preprocess things-eeg --skip-missing-images")


def test_ubp_rows_follow_their_own_picture_names(empty, simulated):
    before = epochs_of(empty.with_data(simulated("ubp")).made("preprocess things-eeg"))
    path = first(empty.data, "train.pt")
    content = torch.load(path, weights_only=False)
    flipped = {key: value[::-1] for key, value in content.items() if key not in ("ch_names", "times")}
    torch.save(content | flipped, path, pickle_protocol=5)
    shutil.copytree(empty.data / "Image_set", empty.data / "Image_set_Resize")
    assert_same_epochs(empty.made("preprocess things-eeg"), before, 0)


def test_a_test_concept_is_dropped_from_training(empty, simulated):
    empty.with_data(simulated("authors-17"))
    folder, concept = first(empty.data, "training_images/00003_*"), first(empty.data, "test_images/00001_*").name[6:]
    first(empty.data, "image_metadata.npy").unlink()
    folder.rename(folder.with_name(f"00003_{concept}"))
    made = empty.made("preprocess things-eeg")
    assert len(array(made, "train_image")) == 22 and concept not in array(made, "train_concept")


def test_a_flat_channel_is_interpolated_and_spoils_no_other(empty, simulated):
    empty.with_data(simulated("raw"))
    for path in empty.data.rglob("raw_eeg_*.npy"):
        with edited(path) as content:
            content["raw_eeg_data"][content["ch_names"].index("Oz")] = 3e-4
    epochs = array(empty.made("preprocess things-eeg --channels Oz O1"), "train_epochs")
    assert 0.1 < epochs[:, 0].std() < 2 and 0.2 < epochs[:, 1].std() < 2


def test_pictures_unpacked_one_folder_too_deep_are_found(empty, simulated):
    before = empty.with_data(simulated("authors-17")).made("preprocess things-eeg")
    folder = first(empty.data, "training_images")
    inner = folder.rename(empty.root / folder.name)
    folder.mkdir()
    inner.rename(folder / folder.name)
    assert empty.made("preprocess things-eeg") == before
