import pickle
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, array, first, needs_shared

POSTERIOR = [
    f"M{side}O{n}" for side in "LR" for n in (12, 21, 22, 23, 31, 32)
] + "MZO01 MZO02 MZP01 MLP51 MRP51".split()  # noqa: SIM905
PREPROCESS = "preprocess things-meg"


@pytest.fixture
def meg(empty, simulated):
    return lambda layout: empty.with_data(simulated(layout, "things-meg"), "things-meg")


def read_fif(folder):
    return mne.read_epochs(first(folder, "*-epo.fif"), verbose="error")


def test_the_layouts_open_as_the_real_ones_do(simulated):
    folder = simulated("authors", "things-meg")
    names = sorted(path.name for path in (folder / "derivatives/preprocessed").iterdir())
    assert names == [f"preprocessed_P1-epo{part}.fif" for part in ("-1", "-2", "-3", "")]
    epochs = read_fif(folder)
    assert (epochs.get_data().shape[1:], epochs.tmin, epochs.info["sfreq"]) == ((271, 281), -0.1, 200)
    assert set(epochs.events[epochs.metadata["trial_type"] == "catch", 2]) == {999999}
    np.testing.assert_allclose(epochs.get_data()[:, :, :21].std(2), 1, rtol=1e-4)
    atm = pickle.loads(first(simulated("atm", "things-meg"), "*zs_test.pkl").read_bytes())
    assert (atm["meg_data"].shape, set(atm)) == ((6, 1, 6, 271, 201), {"meg_data", "ch_names", "times"})


def test_epochs_are_mnes_without_catch_trials_or_training_on_test_concepts(meg):
    project = meg("authors")
    made, epochs = project.made(PREPROCESS), read_fif(project.data)
    epochs.pick([f"{name}-1609" for name in POSTERIOR]).crop(0, 0.25)
    trials = epochs.metadata.assign(file=epochs.metadata["image_path"].str.rpartition("/")[2])
    tested = trials[trials["trial_type"] == "test"]
    shown_once = trials[trials["trial_type"] == "exp"]
    trained = shown_once[~shown_once["things_category_nr"].isin(tested["things_category_nr"])]
    assert (len(shown_once), len(trained)) == (36, 24)
    for split, rows in (("train", trained), ("test", tested)):
        expected = {file: epochs.get_data()[same.index].mean(0) for file, same in rows.groupby("file")}
        assert [image.split("/")[1] for image in array(made, f"{split}_image")] == list(expected)
        np.testing.assert_allclose(array(made, f"{split}_epochs"), list(expected.values()), atol=1e-5)


def test_the_response_is_strongest_at_the_back_of_the_helmet(meg):
    made = meg("authors").made(PREPROCESS, "--channels all")
    evoked = np.abs(array(made, "train_epochs").mean(0)).max(1)
    assert array(made, "channel")[evoked.argmax()][2] in "OP"


@pytest.mark.parametrize(("channels", "count"), [("occipital", 39), ("all", 271), ("mlo11 MRO12-1609", 2)])
def test_channel_sets(meg, channels, count):
    assert len(meg("ubp").json(PREPROCESS, "--channels", channels)["artifacts"][0]["channels"]) == count


@needs_shared
def test_ubps_unnamed_rows_get_the_real_sensor_names(meg):
    real = pd.read_csv(first(SHARED / "sidecars/ds004212", "*channels.tsv"), sep="\t").query("type == 'OTHER'")["name"]
    (made,) = meg("ubp").json(PREPROCESS, "--channels all")["artifacts"]
    assert made["channels"] == [name for name in real if name != "MRO11-1609"]


@pytest.mark.parametrize("layout", ["authors", "atm", "ubp"])
def test_a_lost_or_extra_picture_shifts_no_other(meg, layout):
    project = meg(layout)
    whole = project.made(PREPROCESS)
    lost = first(project.data, array(whole, "train_image")[0].split("/")[1])
    lost.rename(lost.with_name("aaa_01b.jpg"))
    lost.with_name(f"._{lost.name}").write_bytes(b"\0\5\26\7")
    assert lost.name in project.fails(PREPROCESS)
    rest = project.made(PREPROCESS, "--skip-missing-images")
    for name in ("train_image", "train_epochs"):
        np.testing.assert_array_equal(array(rest, name), array(whole, name)[1:])


def test_days_and_the_authors_subject_names(meg):
    (made,) = meg("authors").json(PREPROCESS, "--subject BIGMEG1 --day 2")["artifacts"]
    assert (made["subject"], made["images"]["train"], made["repetitions"]["test"]) == ("sub-01", 12, 3)


def test_epochs_without_metadata_use_the_table_and_refuse_another_persons(meg):
    project = meg("authors")
    expected, epochs = array(project.made(PREPROCESS), "test_epochs"), read_fif(project.data)
    shutil.rmtree(project.data / "derivatives")
    epochs.metadata = None
    epochs.save(project.data / "preprocessed_P1-epo.fif", verbose="error")
    np.testing.assert_array_equal(array(project.made(PREPROCESS), "test_epochs"), expected)
    table = first(project.data, "*.csv")
    pd.read_csv(table)[::-1].to_csv(table, index=False)
    assert "another participant" in project.fails(PREPROCESS)


@pytest.mark.parametrize("part", ["epo.fif", "epo-2.fif", "epo-3.fif"])
def test_a_part_that_is_cut_short_or_not_downloaded_is_named(meg, part):
    project = meg("authors")
    path = first(project.data, f"*{part}")
    path.write_bytes(path.read_bytes()[:-400_000])
    assert "preprocessed_P1-epo" in project.fails(PREPROCESS)
    path.unlink()
    path.symlink_to("../../.git/annex/objects/Xk/MD5E-s2063--0a.fif")
    assert f"{path} is not downloaded" in project.fails(PREPROCESS)


def test_a_lost_part_is_named(meg):
    project = meg("authors")
    first(project.data, "*epo-2.fif").unlink()
    assert "epo-2.fif" in project.fails(PREPROCESS)


def test_atm_needs_the_authors_table(meg):
    project = meg("atm")
    shutil.rmtree(project.data / "sourcedata")
    assert project.fails(PREPROCESS).endswith("Run: caia download things-meg --subject sub-01 --release atm")


def test_ubps_eeg_and_meg_files_are_not_taken_for_each_other(empty, simulated):
    assert "preprocess things-eeg" in empty.fails(PREPROCESS, "--source", simulated("ubp"))
    assert "preprocess things-meg" in empty.fails("preprocess things-eeg --source", simulated("ubp", "things-meg"))
