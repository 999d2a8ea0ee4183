"""A lab's own recordings: every epoch must spell the picture that it is labelled with."""

import json
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from helpers import array, first, manifest
from lab import (
    CHANNELS,
    PICTURES,
    PREPROCESS,
    counts,
    epochs,
    log,
    opened,
    raw,
    record,
    save,
    showings,
    subjects,
    write,
)

TRIALS = log()
BY_NAME = sorted(TRIALS, key=lambda trial: trial["image"])
ONCE = log(showings=1)  # as many events as pictures, so any list of the pictures has the right length
LEGEND = [{"code": number, "image": image} for number, image in enumerate(PICTURES, 1)]


@pytest.fixture
def lab(empty):
    return opened(empty)


def changed(trials, **columns):
    return [trial | {key: f(trial) if callable(f) else f for key, f in columns.items()} for trial in trials]


def concepts(artifact, split):
    return set(array(artifact, f"{split}_concept"))


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (BY_NAME, "onset,image", ""),
        (BY_NAME, "ms=Onset (ms),image", ""),
        (BY_NAME, "ms=onset,image", "--onset-unit ms"),
        (BY_NAME, "ms=onset,image", ""),
        (BY_NAME, "sample,image", ""),
        (BY_NAME, "sample=onset,code,image", "--onset-unit samples"),
        (BY_NAME, "trial,image", ""),
        (changed(BY_NAME, trial=lambda trial: trial["trial"] - 1), "trial,code,image", ""),
        (LEGEND, "code,image", ""),
        (changed(LEGEND, code=lambda row: f"S{row['code']:3d}"), "code=Trigger,image", ""),
        (BY_NAME, "onset=Beginn,image=Bild", "--columns onset=Beginn image=bild"),
        (changed(BY_NAME, stem=lambda trial: trial["image"][:-4]), "onset,stem=image,image=filename", ""),
    ],
)
def test_each_way_to_place_trials(lab, rows, columns, options):
    record(lab.data / "a", TRIALS)
    write(lab.root / "log.txt", rows, columns)
    assert showings(lab.made(PREPROCESS, "--table log.txt", options)) == counts(TRIALS)


def with_responses(trials):
    """One code for all pictures, and a button press after each."""
    onsets = [trial["onset"] + lag for trial in trials for lag in (0, 0.4)]
    return raw(trials).set_annotations(mne.Annotations(onsets, 0, ["picture", "1"] * len(trials)))


@pytest.mark.parametrize(("rows", "columns"), [(TRIALS, "image"), (BY_NAME, "trial,image")])
def test_marker_says_which_events_are_pictures(lab, rows, columns):
    save(with_responses(TRIALS), lab.data / "a_raw.fif")
    write(lab.data / "a.csv", rows, columns)
    error = lab.fails(PREPROCESS)
    assert "'picture' x48, '1' x48" in error and "--marker" in error
    assert showings(lab.made(PREPROCESS, "--marker picture")) == counts(TRIALS)


def test_a_lost_trigger_costs_one_trial_if_codes_name_the_pictures(lab):
    record(lab.data / "a", TRIALS[:9] + TRIALS[10:])
    write(lab.data / "a.csv", TRIALS, "trial,code,image")
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS[:9], TRIALS[10:])


def test_rows_without_a_picture_are_skipped(lab):
    record(lab.data / "a", TRIALS)
    for columns in ("trial,image", "onset,image"):
        write(lab.data / "a.csv", changed(TRIALS[:3], image="n/a") + TRIALS[3:], columns)
        assert showings(lab.made(PREPROCESS)) == counts(TRIALS[3:])


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (ONCE[:-1], "trial,image", "lists 23 trials, but"),
        (ONCE, "onset,image=Bild", "--columns image=HEADER"),
        (LEGEND, "code=TTL,image", "only: TTL, image"),
        (changed(LEGEND, code=lambda row: row["code"] + 100), "code,image", "none of the codes"),
        ([*LEGEND, {"code": 3, "image": PICTURES[0]}], "code,image", "line 26: code is '3'"),
        (changed(ONCE, trial=lambda trial: (trial["trial"] - 1) % 12 + 1), "trial,image", "line 14: trial is '1'"),
        (changed(ONCE[:1], subject=1) + ONCE[1:], "subject,onset,image", "line 3: subject is ''"),
        (changed(ONCE, split="holdout"), "onset,image,split", "not train or test"),
        (changed(ONCE[:1], image="yak.png") + ONCE[1:], "onset,image", "yak.png"),
    ],
)
def test_a_table_that_does_not_fit_the_recording(lab, rows, columns, message):
    record(lab.data / "a", ONCE)
    write(lab.data / "a.csv", rows, columns)
    assert message in lab.fails(PREPROCESS)


def test_a_response_with_the_code_of_a_trial_is_not_taken_for_a_picture(lab):
    recording = raw(ONCE)
    recording.annotations.append(ONCE[5]["onset"] + 0.4, 0, "1")
    save(recording, lab.data / "a_raw.fif")
    write(lab.data / "a.csv", ONCE, "trial,code,image")
    assert showings(lab.made(PREPROCESS)) == counts(ONCE)


def test_epochs_prefer_their_metadata_to_a_list_of_pictures(lab):
    save(epochs(ONCE, metadata=pd.DataFrame(ONCE)), lab.data / "a-epo.fif")
    write(lab.data / "stimuli.csv", LEGEND, "image")
    assert showings(lab.made(PREPROCESS)) == counts(ONCE)


@pytest.mark.parametrize("columns", [None, "image", "trial,image", "code,image", "onset,image"])
def test_rejected_epochs_do_not_shift_the_pictures(lab, columns):
    kept = epochs(TRIALS, metadata=None if columns else pd.DataFrame(TRIALS)).drop([0, 7, 47], verbose="error")
    save(kept, lab.data / "a-epo.fif")
    if columns:
        write(lab.data / "a.csv", TRIALS if columns == "image" else BY_NAME, columns)
    assert showings(lab.made(PREPROCESS)) == counts([TRIALS[row] for row in kept.selection])


def test_reordered_epochs_are_not_matched_by_position(lab):
    save(epochs(TRIALS)[::-1], lab.data / "a-epo.fif")
    write(lab.data / "a.csv", TRIALS, "trial,image")
    assert "another order" in lab.fails(PREPROCESS)
    write(lab.data / "a.csv", TRIALS, "trial,code,image")
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS)


def test_a_numpy_array(lab):
    np.save(lab.data / "trials.npy", epochs(TRIALS).get_data())
    np.save(lab.data / "y.npy", np.arange(48))
    write(lab.data / "labels.csv", TRIALS, "image")
    assert "--array-rate" in lab.fails(PREPROCESS)
    described = "--array-rate 250 --array-start -0.2 --array-channels O1 Oz O2"
    assert showings(lab.made(PREPROCESS, described)) == counts(TRIALS)
    (lab.data / "trials.json").write_text(json.dumps({"sfreq": 250, "tmin": -0.2, "channels": CHANNELS}))
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS)
    write(lab.data / "labels.csv", BY_NAME, "onset,image")  # the array may be in either order
    assert "'trial' column" in lab.fails(PREPROCESS)
    np.save(lab.data / "trials.npy", epochs(TRIALS).get_data().transpose(1, 2, 0))
    assert "trials first and channels second" in lab.fails(PREPROCESS)


def test_runs_days_and_subjects_combine_by_channel_name(lab):
    montages = {"day1/run1": CHANNELS, "day1/run2": ["O2", "O1", "Oz"], "day2/run1": ["OZ", "o2", "O1"]}
    logs = {(who, run): log(seed) for seed, (who, run) in enumerate((w, r) for w in ("Anna", "ben") for r in montages)}
    for (who, run), trials in logs.items():
        save(raw(trials, montages[run]), lab.data / who / f"{run}_raw.fif")
        write(lab.data / who / f"{run}_events.csv", trials, "onset,image")
    made = subjects(lab)
    assert {name: set(showings(path).values()) for name, path in made.items()} == {"sub-anna": {6}, "sub-ben": {6}}
    assert showings(lab.made(PREPROCESS, "--subject Anna --day 2")) == counts(logs["Anna", "day2/run1"])


@pytest.mark.parametrize("columns", ["file=recording", "subject=Participant,run"])
def test_one_table_for_many_recordings(lab, columns):
    rows = []
    for seed, (subject, run) in enumerate([(1, 1), (1, 2), (2, 1)]):
        record(lab.data / f"sub-0{subject}/run{run}", log(seed))
        rows += changed(log(seed), subject=subject, run=run, file=f"D:\\sub-0{subject}\\run{run}_raw.fif")
    write(lab.data / "all.csv", rows, f"{columns},trial,image")
    assert [set(showings(path).values()) for path in subjects(lab).values()] == [{4}, {2}]
    write(lab.data / "all.csv", rows[:48], "trial,image")
    assert "does not say which trials are from" in lab.fails(PREPROCESS)
    write(lab.data / "all.csv", LEGEND, "code,image")
    assert [set(showings(path).values()) for path in subjects(lab).values()] == [{4}, {2}]


def test_one_recording_takes_its_own_rows_of_a_table_of_all_subjects(lab):
    record(lab.data / "P02", log(2))
    write(lab.data / "all.csv", changed(log(1), who=1) + changed(log(2), who=2), "who=subject,trial,image")
    assert showings(lab.made(PREPROCESS)) == counts(log(2))
    (lab.data / "P02_raw.fif").rename(lab.data / "pilot_raw.fif")
    assert "no rows for" in lab.fails(PREPROCESS)


def test_a_table_of_another_run_is_not_borrowed(lab):
    record(lab.data / "sub-01_run-1_task-view", log(1))
    write(lab.data / "sub-01_run-2_log.csv", log(2), "trial,image")
    assert "Found no CSV or TSV" in lab.fails(PREPROCESS)
    write(lab.data / "sub-01_run-1_log.csv", log(1), "trial,image")
    assert showings(lab.made(PREPROCESS)) == counts(log(1))


def test_people_stay_apart_whatever_their_folder_and_logs_call_them(lab):
    for seed, who in enumerate(["anna", "ben"]):
        record(lab.data / "subject_data" / who, changed(log(seed), id=seed + 7), "id=participant,trial,image")
    assert {name: showings(path) for name, path in subjects(lab).items()} == dict.fromkeys(
        ["sub-anna", "sub-ben"], counts(TRIALS)
    )


def test_without_a_split_whole_concepts_are_drawn_alike_for_all_subjects(lab):
    for subject in (1, 2):
        record(lab.data / f"sub-{subject}", log(subject), "onset,image")
    one, two = subjects(lab).values()
    assert concepts(one, "test") == concepts(two, "test") == {"gnu", "log"}  # a published split must not drift
    assert len(concepts(one, "train")) == 10 and len(array(one, "test_image")) == 4
    assert concepts(lab.made(PREPROCESS, "--split-seed 1"), "test") != concepts(one, "test")
    assert concepts(lab.made(PREPROCESS, "--test-concepts 5"), "test") > concepts(one, "test")


def test_the_concept_and_split_columns_are_followed(lab):
    labelled = changed(
        TRIALS, concept=lambda t: f"Kind {t['code'] % 6}", split=lambda t: "train" if t["code"] > 2 else "Test"
    )
    record(lab.data / "a", labelled, "onset,image,concept,split")
    made = lab.made(PREPROCESS)
    assert list(array(made, "test_image")) == [f"pictures/{name}" for name in PICTURES[:2]]
    assert concepts(made, "train") == {"kind 0", "kind 3", "kind 4", "kind 5"}
    assert showings(made) == counts(
        [trial for trial in TRIALS if trial["code"] <= 2 or trial["code"] % 6 not in (1, 2)]
    )


@pytest.mark.parametrize(
    ("name", "kinds"), [("{0}/{1}.png", 12), ("{0}_0{1}.png", 12), ("{0}{1}.png", 12), ("{2:04d}.png", 24)]
)
def test_concepts_come_from_folders_or_names_or_else_with_a_caution(empty, name, kinds):
    pictures = [name.format(image.partition("/")[0], number % 2, number) for number, image in enumerate(PICTURES)]
    record(opened(empty, pictures).data / "a", log(pictures=pictures), "onset,image")
    made = empty.made(PREPROCESS)
    assert showings(made, pictures) == counts(TRIALS)
    assert len(concepts(made, "train")) + len(concepts(made, "test")) == kinds
    assert ("its own concept" in str(manifest(made)["info"]["cautions"])) == (kinds == 24)


def test_what_macos_and_windows_leave_behind_is_ignored(lab):
    record(lab.data / "a", TRIALS, "onset,image")
    before = lab.made(PREPROCESS)
    for path in list(lab.data.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.with_name("Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    shutil.copytree(lab.data, lab.data / "__MACOSX")
    assert lab.builds(PREPROCESS) == []
    assert lab.made(PREPROCESS) == before


@pytest.mark.parametrize("pattern", ["*.vhdr", "*.eeg", "*.vmrk", "*.[ct]sv", "*.jpg"])
def test_a_dangling_annex_link_is_named_as_not_downloaded(empty, simulated, pattern):
    path = first(empty.with_data(simulated("brainvision", "custom"), "custom").data, pattern)
    path.unlink()
    path.symlink_to("../.git/annex/objects/Xx/Yy/MD5E-s1--0/MD5E-s1--0")
    assert f"{path} is not downloaded" in empty.fails("preprocess custom")


@pytest.mark.parametrize(
    ("name", "keep"),
    [(name, keep) for name in ("a_raw.fif", "a-epo.fif", "a.npy") for keep in (0, 0.7)]
    + [("a.csv", 0), ("a.csv", 0.5)],
)
def test_an_empty_or_truncated_file_is_named(lab, name, keep):
    write(lab.data / "a.csv", TRIALS, "trial,image")
    if name == "a.npy":
        np.save(lab.data / name, epochs(TRIALS).get_data())
    else:
        save(epochs(TRIALS), lab.data / name) if "epo" in name else record(lab.data / "a", TRIALS)
    content = (lab.data / name).read_bytes()
    (lab.data / name).write_bytes(content[: int(keep * len(content))])
    assert name in lab.fails(PREPROCESS, "--array-rate 250 --array-start -0.2 --array-channels O1 Oz O2")


def test_an_empty_data_file_is_not_blamed_on_the_table(empty, simulated):
    path = first(empty.with_data(simulated("brainvision", "custom"), "custom").data, "*.eeg")
    path.write_bytes(b"")
    assert f"{path.stem}.vhdr ends earlier" in empty.fails("preprocess custom")


def test_a_montage_without_the_posterior_channels_says_what_to_pass(lab):
    record(lab.data / "a", TRIALS, "onset,image")
    error = lab.fails("preprocess custom")
    assert all(word in error for word in [*CHANNELS, "--channels all"])
    assert showings(lab.made("preprocess custom --whiten none --channels O1,oz,O2")) == counts(TRIALS)


def test_epochs_numbered_anew_by_mne_are_matched_by_the_labs_own_codes(lab):
    trials = log()
    recording = raw(trials)
    events, names = mne.events_from_annotations(recording, verbose="error")
    assert names["10"] != 10
    epochs = mne.Epochs(recording, events, names, tmin=-0.2, tmax=0.3, verbose="error")
    save(epochs, lab.data / "run-epo.fif")
    write(lab.data / "run.csv", trials, "code,image")
    assert showings(lab.made(PREPROCESS)) == counts(trials)


def test_a_recording_that_is_named_like_a_part_of_another_is_not_skipped(lab):
    for name in ("anna_raw.fif", "anna_raw-2.fif"):
        save(raw(log()), lab.data / name)
    write(lab.data / "codes.csv", log(), "code,image")
    assert "anna_raw-2.fif, which are named like its parts" in lab.fails(PREPROCESS)
