"""BIDS data sets, among them THINGS-EEG1."""

import shutil

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, TINY, array, first, needs_shared


@pytest.fixture
def bids(empty, simulated):
    return empty.with_data(simulated("brainvision", "bids"), "bids")


def edit_tables(folder, pattern, change):
    for path in folder.rglob(pattern):
        change(pd.read_csv(path, sep="\t", keep_default_na=False)).to_csv(path, sep="\t", index=False)


def clock(path, names, kind, rate, seconds):
    """A recording whose every sample says its own time, in microvolts or in hundreds of femtotesla."""
    path.parent.mkdir(parents=True)
    times = np.arange(int(seconds * rate)) / rate * (1e-6 if kind == "eeg" else 1e-13)
    raw = mne.io.RawArray(np.tile(times, (len(names), 1)), mne.create_info(names, rate, kind), verbose="error")
    (raw.export if kind == "eeg" else raw.save)(path, verbose="error")


def test_epochs_are_those_of_mne_bids(bids):
    made = bids.made("preprocess bids --day 1 --whiten none --channels O1 Pz")
    path = mne_bids.BIDSPath("01", "01", "view", run=2, datatype="eeg", root=bids.data)
    raw = mne_bids.read_raw_bids(path, verbose="error")
    shown = pd.read_csv(path.find_matching_sidecar("events", ".tsv"), sep="\t").dropna()
    events = np.c_[shown["sample"], np.zeros(len(shown), int), shown["value"]]
    epochs = mne.Epochs(raw, events, tmax=1, picks=["O1", "Pz"], metadata=shown, preload=True, verbose="error")
    epochs.resample(250, verbose="error")
    expected = [epochs[f"stim_file == '{image}'"].get_data().mean(0)[:, 50:113] for image in array(made, "test_image")]
    np.testing.assert_allclose(array(made, "test_epochs"), expected, atol=1e-10)


def test_other_tasks_sounds_and_leftovers_change_nothing(bids):
    expected = array(bids.made("preprocess bids"), "train_epochs")
    folder = first(bids.data, "eeg")
    for path in list(folder.iterdir()):
        (folder / f"._{path.name}").write_bytes(b"\0\5\26\7")
    (bids.data / "stimuli/Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    shutil.copytree(bids.data / "sub-01", bids.data / "derivatives/cleaned/sub-01")
    rest = mne_bids.BIDSPath("01", "01", "rest", datatype="eeg", root=bids.data)
    mne_bids.write_raw_bids(mne.io.read_raw(first(folder, "sub*.vhdr"), verbose="error"), rest, verbose="error")
    edit_tables(bids.data, "sub*view*events.tsv", lambda rows: rows.replace({"stim_file": {"n/a": "beep.wav"}}))
    np.testing.assert_array_equal(array(bids.made("preprocess bids"), "train_epochs"), expected)
    assert "no BIDS recordings of task listen" in bids.fails("preprocess bids --task listen")


def test_channels_tsv_gives_types_and_bad_channels(bids):
    def change(rows):
        rows.loc[rows["name"] == "Fp1", "type"], rows.loc[rows["name"] == "Oz", "status"] = "VEOG", "bad"
        return rows

    edit_tables(bids.data, "*channels.tsv", change)
    (made,) = bids.json("preprocess bids --channels all")["artifacts"]
    assert len(made["channels"]) == 62 and "Fp1" not in made["channels"]
    assert made["quality"]["bad_channels"] == ["Oz"]


def test_events_are_inherited_from_a_parent_folder(bids):
    expected = array(bids.made("preprocess bids --day 1"), "test_epochs")
    first(bids.data, "*ses-01*run-2_events.tsv").rename(bids.data / "task-view_run-2_events.tsv")
    np.testing.assert_array_equal(array(bids.made("preprocess bids --day 1"), "test_epochs"), expected)


def test_a_picture_column_of_another_name(bids):
    edit_tables(bids.data, "*events.tsv", lambda rows: rows.rename(columns={"stim_file": "Bild"}))
    assert "Bild, split. Point the column out with --columns" in bids.fails("preprocess bids")
    assert bids.json("preprocess bids --columns image=Bild")["artifacts"][0]["images"] == {"train": 24, "test": 6}


@pytest.mark.parametrize("pattern", ["*run-1_eeg.eeg", "*run-2_events.tsv", "*_01s.jpg"])
def test_a_dangling_annex_link_is_named_as_not_downloaded(bids, pattern):
    path = first(bids.data, pattern)
    path.unlink()
    path.symlink_to(f"../../.git/annex/objects/Xk/MD5E-s2063--0a{path.suffix}")
    assert f"{path} is not downloaded" in bids.fails("preprocess bids")


def test_an_eeg1_subject_without_a_validation_block(empty):
    empty.ok("simulate things-eeg1 data/things-eeg1", TINY, "--subjects 6 --days 1")
    everyone = empty.ok("preprocess things-eeg1")
    assert "leaving out sub-06: excluded by participants.tsv" in everyone.stderr and "sub-06" not in everyone.stdout
    assert "no validation block" in empty.ok("preprocess things-eeg1 --subject 6").stderr
    made = empty.made("preprocess things-eeg1 --subject 6")
    tested = array(made, "test_concept").tolist()
    assert len(set(tested)) == len(tested) == 2 and not set(tested) & set(array(made, "train_concept"))


@needs_shared
@pytest.mark.parametrize("unit", ["samples", "seconds"])
def test_the_real_events_of_things_eeg1(empty, unit):
    real = first(SHARED / "sidecars/ds003825", "*events.tsv.gz")
    events, folder = pd.read_csv(real, sep="\t"), empty.root / "data/things-eeg1/sub-02/eeg"
    clock(folder / "sub-02_task-rsvp_eeg.vhdr", ["O1", "O2"], "eeg", 1000, events["onset"].max() / 1000 + 2)
    if unit == "samples":
        shutil.copy(real, folder)
    else:
        events.assign(onset=events["onset"] / 1000).to_csv(folder / real.stem, sep="\t", index=False)
    (empty.root / "data/things-images").mkdir()
    for name in set(events["stimname"]):
        (empty.root / "data/things-images" / name).touch()
    made = empty.made("preprocess things-eeg1 --channels O1 --whiten none --no-baseline --sfreq 1000 --tmax 0.01")
    for split, is_test, count in (("train", 0, 19_848), ("test", 1, 200)):
        onsets = events[events["isteststim"] == is_test].groupby("stimname")["onset"]
        files = [image.split("/")[1] for image in array(made, f"{split}_image")]
        assert len(files) == count
        np.testing.assert_array_equal(array(made, f"{split}_repetitions"), onsets.count()[files])
        np.testing.assert_allclose(array(made, f"{split}_epochs")[:, 0, 0] * 1e9, onsets.mean()[files], atol=0.9)


@needs_shared
def test_the_real_sidecars_of_a_things_meg_run(empty):
    real, folder = SHARED / "sidecars/ds004212", empty.root / "data/bids/sub-BIGMEG1/ses-01/meg"
    events = pd.read_csv(first(real, "*events.tsv"), sep="\t").dropna()
    clock(folder / "sub-BIGMEG1_ses-01_task-main_run-01_meg.fif", ["MLO11-1609", "MZO01-1609"], "mag", 1200, 348)
    for path in real.glob("sub-*"):
        shutil.copy(path, folder)
    (empty.root / "data/bids/stimuli").mkdir()
    for number in events["value"]:
        (empty.root / f"data/bids/stimuli/{number:05.0f}.jpg").touch()
    made = empty.made("preprocess bids --columns image=value --channels occipital --whiten none --no-baseline")
    found = {
        int(image[:5]): epoch[0, 0] * 1e13
        for split in ("train", "test")
        for image, epoch in zip(array(made, f"{split}_image"), array(made, f"{split}_epochs"), strict=True)
    }
    assert len(events) == 206
    assert found == pytest.approx(dict(zip(events["value"], events["onset"], strict=True)), abs=0.005)
