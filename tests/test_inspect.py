import shlex
import shutil
from collections import Counter
from pathlib import Path

import mne
import pandas as pd
import pytest
from helpers import SHARED, TINY, first, needs_shared


@pytest.mark.parametrize(
    ("dataset", "layout", "release", "channels", "rate", "window", "train"),
    [
        ("things-eeg", "raw", "raw", 63, 1000, None, 48),
        ("things-eeg", "authors-63", "authors-63", 63, 100, [-0.2, 0.79], 48),
        ("things-eeg", "nice", "nice", 63, 250, [0, 0.996], 48),
        ("things-eeg", "ubp", "ubp", 63, 250, [0, 0.996], 48),
        ("things-meg", "ubp", "ubp", 271, 200, [0, 1], 24),
        ("things-meg", "atm", "atm", 271, 200, [0, 1], 24),
        ("things-meg", "authors", "authors", 271, 200, [-0.1, 1.3], 24),
        ("things-eeg1", "samples", "brainvision", 63, 1000, None, 48),
        ("bids", "brainvision", "brainvision", 63, 1000, None, 48),
        ("custom", "edf", "edf", 63, 1000, None, 48),
        ("custom", "numpy", "numpy", 63, 1000, [-0.2, 1], 48),
    ],
)
def test_each_layout_is_recognised(empty, simulated, dataset, layout, release, channels, rate, window, train):
    found = empty.with_data(simulated(layout, dataset), "unnamed").json("inspect data/unnamed")
    assert [found[key] for key in ("dataset", "release", "simulated", "ready")] == [dataset, release, True, True]
    subject = found["subjects"][0]
    assert (len(subject["channels"]), subject["sfreq"], subject["window"]) == (channels, [rate], window)
    assert (subject["trials"], subject["images"]) == ({"train": train, "test": 36}, {"train": 24, "test": 6})
    assert not empty.workspace.exists()


def test_the_next_command_runs_as_printed(empty, simulated):
    empty.with_data(simulated("fif", "custom"), "lab")
    printed = empty.ok("inspect data/lab --channels O1 O2 --no-baseline").stderr.splitlines()[-1]
    assert empty.json(*shlex.split(printed)[2:])["artifacts"][0]["channels"] == ["O1", "O2"]


def test_a_recording_that_preprocess_passes_over_is_no_obstacle(empty, simulated):
    empty.with_data(simulated("brainvision", "bids"), "bids")
    rest = first(empty.data, "*_eeg.vhdr").with_name("sub-01_ses-01_task-rest_eeg.edf")
    mne.io.RawArray([[0, 1e-6] * 500], mne.create_info(["Cz"], 1000, "eeg")).export(rest)
    empty.ok("preprocess bids")
    assert empty.json("inspect data/bids")["ready"]


def test_everything_that_is_missing_is_listed_at_once(empty, simulated):
    empty.with_data(simulated("nice"))
    shutil.rmtree(empty.data / "images")
    first(empty.data, "sub-02/*test.npy").unlink()
    path = first(empty.data, "sub-03/*training.npy")
    path.write_bytes(path.read_bytes()[:9000])
    found = empty.json("inspect", empty.data)
    whole, halved, cut_short = found["subjects"]
    assert not found["ready"] and found["missing"][0].endswith("caia download things-eeg --only pictures")
    assert (whole["epochs"], whole["missing"]) == (84, [])
    assert "lacks its test file" in halved["missing"][0] and "ends too early" in cut_short["missing"][0]
    assert "next: caia inspect" in empty.ok("inspect", empty.data).stderr


def test_later_subjects_are_checked_but_opened_only_on_request(empty):
    empty.ok("simulate things-eeg1 many", TINY, "--subjects 6 --days 1")
    path = first(empty.root, "sub-05*.eeg")
    path.unlink()
    path.symlink_to("../../.git/annex/objects/Xk/MD5E-s2063--0a.eeg")
    subjects = empty.json("inspect many")["subjects"]
    assert ["trials" in subject for subject in subjects] == [True] * 4 + [False] * 2
    assert "not downloaded" in subjects[4]["missing"][0]
    assert "no validation block" in empty.ok("inspect many --subject 6").stdout


@pytest.mark.parametrize(
    ("dataset", "layout", "name"),
    [("things-eeg", "ubp", "test.pt"), ("things-meg", "ubp", "test.pt"), ("things-meg", "atm", "*zs_test.pkl")],
)
def test_one_file_alone(empty, simulated, dataset, layout, name):
    found = empty.json("inspect", Path(shutil.copy(first(simulated(layout, dataset), name), empty.root)))
    assert (found["dataset"], found["release"], found["subjects"][0]["epochs"]) == (dataset, layout, 36)
    assert not found["ready"]


def test_a_path_with_nothing_or_with_two_data_sets(empty, simulated):
    assert "There is no" in empty.fails("inspect nowhere")
    (empty.root / "notes.txt").write_text("nothing yet")
    assert "Found no recordings" in empty.fails("inspect .")
    assert "Found no recordings" in empty.fails("inspect notes.txt")
    empty.with_data(simulated("ubp")).with_data(simulated("ubp", "things-meg"), "things-meg")
    assert "one data set's folder" in empty.fails("inspect data")


@needs_shared
@pytest.mark.parametrize(
    "name", ["test.vhdr", "eeglab_data.set", "test.edf", "test_bdf_stim_channel.bdf", "test_bin_raw.fif"]
)
def test_real_recordings_have_the_events_that_mne_finds(empty, name):
    raw = mne.io.read_raw(SHARED / "formats" / name, verbose="error")
    expected = Counter(text for text in raw.annotations.description if not text.startswith("New Segment"))
    if "stim" in raw.get_channel_types():
        expected += Counter(map(str, mne.find_events(raw, verbose="error")[:, 2]))
    (subject,) = empty.json("inspect", SHARED / "formats" / name)["subjects"]
    assert (subject["events"], subject["sfreq"]) == (expected, [raw.info["sfreq"]])


@needs_shared
@pytest.mark.parametrize(
    ("dataset", "column", "rate"), [("ds004212", "trial_type", 1200), ("ds003825", "isteststim", 1000)]
)
def test_real_sidecars_have_the_events_that_pandas_counts(empty, dataset, column, rate):
    path = first(SHARED / "sidecars" / dataset, "*events.tsv*")
    (events,) = (table for table in empty.json("inspect", path.parent)["tables"] if path.name in table["path"])
    expected = pd.read_csv(path, sep="\t")[column].value_counts()
    assert events["counts"] == {f"{column} {kind}": count for kind, count in expected.items()}
    assert (events["rows"], events["sfreq"]) == (expected.sum(), rate)
