"""Every trial gets its own picture, or the table is refused, whatever happened to the clocks and the triggers."""

import re
from collections import Counter

import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
from helpers import manifest
from lab import CHANNELS, PICTURES, PREPROCESS, RATE, counts, draw, epochs, log, opened, raw, save, showings, write
from planted import aligned, outcome

from stages.datasets.breaks import is_stretch
from stages.datasets.fillers import fillers
from stages.datasets.triggers import line_markers
from stages.errors import CaiaError

TRIALS = log()
EVEN = [trial | {"sample": 250 * (row + 2), "onset": row + 2.0} for row, trial in enumerate(TRIALS)]
LEGEND = [{"code": number, "image": image} for number, image in enumerate(PICTURES, 1)]
BIDS = PREPROCESS.replace("custom", "bids")


@pytest.fixture
def lab(empty):
    return opened(empty)


def marked(trials, onsets=None, codes="Stimulus/S  1"):
    onsets = [trial["onset"] for trial in trials] if onsets is None else onsets
    return raw(trials).set_annotations(mne.Annotations(onsets, 0, codes))


def retimed(trials, clock):
    return [trial | {"onset": round(clock(trial["onset"]), 4)} for trial in trials]


def run(project, recording, rows, columns, options=""):
    recording.save(project.data / "a_raw.fif", overwrite=True, verbose="error")
    write(project.data / "a.csv", rows, columns)
    return f"{PREPROCESS} {options}"


def as_bids(project, recording, rows, run="_run-1"):
    stem = project.root / f"data/bids/sub-01/eeg/sub-01_task-view{run}"
    draw(project.root / "data/bids/stimuli", [*PICTURES, "cross.png"])
    save(recording, stem.with_name(f"{stem.name}_eeg.fif"))
    table = pd.DataFrame(rows).rename(columns={"image": "stim_file"})
    table.to_csv(f"{stem}_events.tsv", sep="\t", index=False, na_rep="n/a")


def only(trials, *keys):
    return [{key: trial[key] for key in keys} for trial in trials]


def quality(artifact):
    return manifest(artifact)["info"]["quality"]


def test_any_clock_and_any_triggers_give_the_planted_trials_or_a_refusal():
    results = [outcome(seed) for seed in range(300)]
    shares = Counter(result for result, _ in results)
    assert shares["wrong"] == 0 and shares["right"] > 0.85 * len(results)
    assert np.mean([kept for result, kept in results if result == "right"]) > 0.98


@pytest.mark.parametrize("jitter", [0.05, 0.2, 0.5])
def test_the_log_of_another_run_is_refused(jitter):
    for seed in range(20):
        random = np.random.default_rng(seed)
        times, others = 3 + np.cumsum(random.uniform(1.5 - jitter, 1.5 + jitter, (2, 60)), axis=1)
        with pytest.raises(CaiaError, match=r"run\.csv, line \d+: onset"):
            aligned([(time, 1) for time in times], {"onset": others, "image": range(60)}, 120, marker=["1"])


def test_codes_alone_place_a_list_of_trials_despite_lost_and_spurious_triggers():
    for seed in range(60):
        random = np.random.default_rng(seed)
        pictures, times = random.permutation(80) % 40, 2 + 1.5 * np.arange(80)
        codes, sent = 1 + pictures // random.choice([1, 2]), np.sort(random.choice(80, 77, replace=False))
        extra = zip(random.choice(times, 2) + 0.7, random.choice(codes, 2), strict=True)
        events = [*zip(times[sent], codes[sent], strict=True), *extra]
        found = aligned(events, {"trial": range(80), "code": codes, "image": pictures}, 130)
        planted = dict(zip((500 * times).astype(int).tolist(), map(str, pictures), strict=True))
        assert {
            place: shown.name for place, shown in zip(found.places, found.shown, strict=True)
        }.items() <= planted.items()
        assert len(found.places) >= 68 and len(found.places) + len(found.lost) == 80


@pytest.mark.parametrize("options", ["", "--marker 1", "--columns onset=onset"])
@pytest.mark.parametrize(
    ("trials", "clock"),
    [
        (EVEN, lambda onset: onset - 2),  # from the first picture, which is a whole number of trials
        (TRIALS, lambda onset: 1.001 * onset + 1.7e9),
        (TRIALS, lambda onset: onset + 40 + 7.3 * (onset > 30)),  # the recording was paused
        (TRIALS, lambda onset: onset + 5 if onset < 25 else onset - 24),  # each block has a clock of its own
    ],
)
def test_a_log_on_another_clock_is_fitted(lab, trials, clock, options):
    sent = [trial["onset"] for trial in trials if trial["trial"] != 10] + [trials[40]["onset"] + 0.37]
    made = lab.made(run(lab, marked(trials, sent), retimed(trials, clock), "onset,image", options))
    assert showings(made) == counts(trials)
    books = quality(made)["alignment"]
    assert books["events"] == {"found": 48, "kept": 47, "dropped": {"no row fits it": 1}}
    assert books["clocks"][0]["offset"] == pytest.approx(trials[0]["onset"] - clock(trials[0]["onset"]), abs=0.005)


def test_one_trial_off_its_event_is_dropped_and_counted(lab):
    rows = retimed(TRIALS, lambda onset: onset + 0.3 * (onset == TRIALS[20]["onset"]))
    made = lab.made(run(lab, marked(TRIALS), rows, "onset,image"))
    assert showings(made) == counts(TRIALS[:20], TRIALS[21:])
    assert quality(made)["alignment"]["rows"] == {"found": 48, "kept": 47, "dropped": {"no event fits it": 1}}
    assert sum(split["found"] for split in quality(made)["trials"].values()) == 48


def test_even_trials_whose_first_trigger_is_lost_need_their_codes(lab):
    rows, recording = retimed(EVEN, lambda onset: onset + 100), raw(EVEN)
    assert "equally well" in lab.fails(
        run(lab, marked(EVEN, [each["onset"] for each in EVEN[1:]]), rows, "onset,image")
    )
    recording.annotations.delete(0)
    assert showings(lab.made(run(lab, recording, rows, "onset,code,image"))) == counts(EVEN[1:])


def test_events_that_keep_time_with_the_pictures_need_not_be_theirs(lab):
    cues = marked(TRIALS, [trial["onset"] - 0.4 for trial in TRIALS])
    assert "every onset lies 0.4 s after an event" in lab.fails(run(lab, cues, TRIALS, "onset,image"))
    assert showings(lab.made(PREPROCESS, "--marker none")) == counts(TRIALS)
    cues.annotations.append([trial["onset"] for trial in TRIALS[1:]], 0, "2")
    assert "equally well" in lab.fails(run(lab, cues, retimed(TRIALS, lambda onset: onset + 9), "onset,image"))
    assert showings(lab.made(PREPROCESS, "--marker 2")) == counts(TRIALS[1:])


def test_a_few_triggers_are_enough_to_check_the_clock(lab):
    cable_out = marked(TRIALS, [trial["onset"] for trial in TRIALS[:15]])
    made = lab.made(run(lab, cable_out, retimed(TRIALS, lambda onset: onset - 1.1), "onset,image"), "--marker 1")
    assert showings(made) == counts(TRIALS[:15])
    assert "every onset lies 0.3 s" in lab.fails(run(lab, cable_out, retimed(TRIALS, lambda t: t - 0.3), "onset,image"))
    typed = marked(TRIALS, codes="Response/R  1")  # no response keeps time so well
    assert "on another clock" in lab.fails(run(lab, typed, retimed(TRIALS, lambda onset: onset - 0.3), "onset,image"))


def test_rows_without_a_trigger_do_not_compete_for_the_events(lab):
    rows = retimed(TRIALS, lambda onset: onset + 100)
    rows += [{"onset": trial["onset"] - 0.4} for trial in rows]
    assert showings(lab.made(run(lab, raw(TRIALS), rows, "onset,code,image"))) == counts(TRIALS)


def test_codes_that_count_from_0_are_not_taken_for_those_that_were_sent(lab):
    for rows, columns in ((LEGEND, "code,image"), (TRIALS, "trial,code,image")):
        lab.fails(run(lab, raw(TRIALS), [row | {"code": row["code"] - 1} for row in rows], columns))


@pytest.mark.parametrize("rows", [LEGEND, TRIALS])
def test_buttons_that_send_a_pictures_code_are_no_trials(lab, rows):
    recording, pressed = raw(TRIALS), [trial["onset"] + 0.4 for trial in TRIALS[10:20]]
    recording.annotations.append(pressed, 0, ["1", "2"] * 5)
    found = showings(lab.made(run(lab, recording, rows, "code,image")))
    assert 44 <= sum(found.values()) <= 48


def test_codes_outweigh_times_that_are_too_coarse(lab):
    rows = retimed(TRIALS, lambda onset: onset // 2 * 2)
    assert showings(lab.made(run(lab, raw(TRIALS), rows, "onset,code,image"))) == counts(TRIALS)


def test_bids_onsets_are_not_moved_to_responses_or_cues(empty):
    lags = np.random.default_rng(0).uniform(0.3, 0.6, len(TRIALS))
    as_bids(empty, marked(TRIALS, [trial["onset"] for trial in TRIALS] + lags), only(TRIALS, "onset", "image"))
    assert showings(empty.made(BIDS)) == counts(TRIALS)
    cues = marked(TRIALS, [trial["onset"] - 0.4 for trial in TRIALS])
    as_bids(empty, cues, [trial | {"value": 1} for trial in only(TRIALS, "onset", "image")], "_run-2")
    assert "--marker none" in empty.fails(BIDS)
    next(empty.root.rglob("*run-2_events.tsv")).write_text("onset\tduration\n")
    assert "unlike the other runs of its task" in empty.fails(BIDS)


@pytest.mark.parametrize("ending", ["_raw.fif", "-epo.fif"])
def test_a_bad_row_has_the_unit_of_the_onsets(lab, ending):
    save(epochs(TRIALS) if "epo" in ending else raw(TRIALS), lab.data / f"a{ending}")
    moved = {"ms": TRIALS[5]["ms"], "duration": 100, "type": "BAD_movement", "image": PICTURES[0]}
    write(lab.data / "a.csv", [*TRIALS, moved], "ms=onset_ms,duration,type,image")
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS[:5], TRIALS[6:])


def test_order_alone_is_refused_where_a_spurious_trigger_may_hide_a_lost_one(lab):
    sent = [trial["onset"] for trial in EVEN[:30] + EVEN[31:]] + [EVEN[5]["onset"] + 0.4]
    assert "Event 7 of" in lab.fails(run(lab, marked(EVEN, sent), EVEN, "image", "--marker 1"))
    sent = [0.1] + [trial["onset"] for trial in EVEN[:-1]]
    assert "Event 1 of" in lab.fails(run(lab, marked(EVEN, sent), EVEN, "image", "--marker 1"))
    every_code = "--marker " + " ".join(str(row["code"]) for row in LEGEND)
    assert "does not go with that" in lab.fails(run(lab, raw(EVEN), log(seed=1), "image", every_code))


def test_epochs_are_checked_against_the_onsets_too(lab):
    save(epochs(TRIALS[:9] + TRIALS[10:]), lab.data / "a-epo.fif")
    write(lab.data / "a.csv", retimed(TRIALS[:-1], lambda onset: onset + 50), "onset,image")  # as many rows as epochs
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS[:9], TRIALS[10:-1])


@pytest.mark.parametrize("origin", [0, 1000])
def test_a_recording_that_does_not_start_at_sample_0(lab, origin):
    plain = raw(EVEN)
    recording = mne.io.RawArray(plain.get_data(), plain.info, first_samp=1000).set_annotations(plain.annotations)
    rows = [trial | {"sample": trial["sample"] + origin} for trial in EVEN]
    assert showings(lab.made(run(lab, recording, rows, "sample,image"))) == counts(EVEN)
    unmarked = run(lab, recording.set_annotations(None), rows, "onset,sample,image")
    assert showings(lab.made(unmarked)) == counts(EVEN)


def test_bids_onsets_are_checked_against_samples_and_events(empty):
    as_bids(empty, marked(TRIALS), only(retimed(TRIALS, lambda onset: onset + 0.7), "onset", "sample", "image"))
    assert showings(empty.made(BIDS)) == counts(TRIALS)
    assert "line 2: onset is '1.872', which is 0.7 s from its 'sample'" in empty.fails(BIDS, "--marker none")


def test_bids_rows_that_are_no_trials(empty):
    shown = [trial | {"trial_type": "picture"} for trial in only(TRIALS, "onset", "image")]
    crosses = [{"onset": trial["onset"] - 0.3, "image": "cross.png", "trial_type": "show"} for trial in TRIALS]
    moved = {"onset": TRIALS[5]["onset"], "duration": 0.1, "trial_type": "BAD_movement"}
    shown[20]["onset"] = np.nan
    as_bids(empty, marked(TRIALS), [*shown, *crosses, moved])
    made = empty.made(BIDS)
    assert showings(made) == counts(TRIALS[:5], TRIALS[6:20], TRIALS[21:])
    dropped = {"no onset": 1, "a fixation or other filler": 48, "no picture": 1}
    assert quality(made)["alignment"]["rows"] == {"found": 97, "kept": 47, "dropped": dropped}


def test_bids_onsets_keep_their_correction_for_the_display_and_their_own_numbers(empty):
    early = marked(TRIALS, [trial["onset"] - 0.036 for trial in TRIALS], [str(25 - trial["code"]) for trial in TRIALS])
    as_bids(empty, early, [trial | {"value": trial.pop("code")} for trial in only(TRIALS, "onset", "image", "code")])
    assert showings(empty.made(BIDS)) == counts(TRIALS)


def test_fillers_are_told_from_pictures():
    objects, tested = [f"thing{n}.png" for n in range(30)], ["cross_01.png", "mask_01.png", *"abcdef"]
    between = [name for each in objects for name in ("a.png", each, "b.png")]
    assert fillers(between, [""] * 90) == {"a.png", "b.png"}
    assert fillers([*objects, "Fixation.bmp"], [""] * 31) == {"Fixation.bmp"}
    assert fillers([*objects, "x.png"], ["face"] * 30 + ["show_fixation"]) == {"x.png"}
    assert not fillers(objects + 20 * tested, ["fixation task"] * 190)


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, True) for text in ("BAD_movement", "bad", "Bad Interval/", "BadBlink", "Comment/BAD_eye", "EDGE boundary")]
    + [
        (text, False) for text in ("badger", "BADGER", "Badminton", "edge_trimmer", "bad_weather.jpg", "boundary stone")
    ],
)
def test_what_names_a_bad_stretch(text, expected):
    assert is_stretch(text) == expected


def test_a_code_of_the_table_is_an_event_whatever_it_is_called(lab):
    word = {1: "badger", 2: "bad_apple", 3: "edge"}
    rows = [trial | {"code": word.get(trial["code"], trial["code"])} for trial in TRIALS]
    recording = marked(TRIALS, codes=[str(row["code"]) for row in rows])
    assert showings(lab.made(run(lab, recording, rows, "code,image"))) == counts(TRIALS)


def test_an_events_type_is_part_of_its_name(lab):
    recording = marked(TRIALS, codes=[f"Stimulus/{trial['code']}" for trial in TRIALS])
    recording.annotations.append([trial["onset"] + 0.4 for trial in TRIALS[:4]], 0, ["Response/1", "Event/2"] * 2)
    assert showings(lab.made(run(lab, recording, LEGEND, "code,image"))) == counts(TRIALS)


def test_trigger_lines_as_hardware_drives_them():
    for seed in range(200):
        random = np.random.default_rng(seed)
        starts, codes = 100 + 200 * np.arange(60), random.permutation(60) % 40 + 1
        held, width, line = random.random() < 0.4, random.choice([4, 20, 90]), np.zeros(12_400, int)
        for start, code in zip(starts, codes, strict=True):
            before, line[start : None if held else start + width] = line[start], code
            for edge, old, new in [(start, before, code), *[(start + width, code, 0)] * (not held)]:
                late = random.integers(64) * (random.random() < 0.3)  # the bits that lag by a sample
                line[edge] = (new & ~late | old & late) if (new & ~late | old & late) != old else new
        for start in starts[:: random.choice([3, 1000])]:  # a button, down through the next picture
            line[start + 120 : start + 260] |= random.choice([256, 1024])
        line |= random.choice([0, 0xF000])
        events = [marker for marker in line_markers({"STI": line}, 250) if marker.code.isdecimal()]
        changes = np.diff(codes, prepend=0) != 0 if held else slice(None)
        expected = list(zip(starts[changes].tolist(), map(str, codes[changes]), strict=True))
        found = [(place - place % 2, code) for place, code in events if int(code) < 256]  # it may pass through 0
        assert found == expected, seed


@pytest.mark.parametrize("listed", [0, 0xFF00])
def test_a_held_line_with_constant_bits_and_a_second_line_for_buttons(lab, listed):
    once, lines = log(showings=1), np.zeros((2, raw(log(showings=1)).n_times))
    for trial in once:
        lines[0, trial["sample"] :], lines[1, trial["sample"] + 99] = trial["code"], 1
    lines[0] += 0xFF00
    recording = raw(once).set_annotations(None)
    recording.add_channels([mne.io.RawArray(lines, mne.create_info(["UPPT001", "UPPT002"], RATE, "stim"))])
    legend = [row | {"code": row["code"] + listed} for row in LEGEND]
    assert showings(lab.made(run(lab, recording, legend, "code,image"))) == counts(once)


def test_an_eeglab_epoch_belongs_to_the_event_at_its_time_zero(lab):
    path = lab.data / "a.set"
    epochs(TRIALS).export(path, verbose="error")
    stored, codes = scipy.io.loadmat(path, simplify_cells=True), [str(trial["code"]) for trial in TRIALS]
    held = [(np.array([codes[row - 1], code, "rt"], object), [-150.0, 0, 200]) for row, code in enumerate(codes)]
    stored["epoch"] = np.array(held, [("eventtype", object), ("eventlatency", object)])
    events = [
        (kind, 126.0 * row + 51 + ms / 4) for row, each in enumerate(held) for kind, ms in zip(*each, strict=True)
    ]
    stored["event"] = np.array(events, [("type", object), ("latency", object)])
    stored["chanlocs"] = np.array([(name,) for name in CHANNELS], [("labels", object)])
    scipy.io.savemat(path, {key: value for key, value in stored.items() if not key.startswith("_")})
    write(lab.data / "a.csv", LEGEND, "code,image")
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS)


def test_an_epoch_that_mne_merged_from_two_events(lab):
    recording = raw(TRIALS)
    recording.annotations.append([trial["onset"] for trial in TRIALS[::5]], 0, "photo")
    events, names = mne.events_from_annotations(recording, verbose="error")
    save(
        mne.Epochs(recording, events, names, tmax=0.3, event_repeated="merge", verbose="error"), lab.data / "a-epo.fif"
    )
    write(lab.data / "a.csv", LEGEND, "code,image")
    assert showings(lab.made(PREPROCESS)) == counts(TRIALS)


@pytest.mark.parametrize("columns", ["code,image", "onset,image"])
def test_the_pause_of_a_discontinuous_edf_moves_later_events_and_is_a_break(lab, columns):
    rows, path = retimed(EVEN, lambda onset: onset + 30 * (onset >= 20)), lab.data / "a.edf"
    recording = raw(EVEN).crop(tmax=50 - 1 / RATE)
    recording.export(path, physical_range=(-163.835, 163.835), verbose="error")
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(49, 19, -1):
        content = re.sub(rb"\+%d(?=[.\x14\x15])" % second, b"+%d" % (second + 30), content)
    path.write_bytes(content)
    write(lab.data / "a.csv", rows if "onset" in columns else LEGEND, columns)
    made = lab.made(PREPROCESS)
    dropped = Counter(reason for split in quality(made)["trials"].values() for reason in split["dropped"])
    assert "in a stretch marked bad" in dropped
    assert showings(made) == counts([trial for trial in EVEN if trial["onset"] != 20])


def test_decode_aligns_its_table_in_the_same_way(exported):
    path = exported.root / "data/custom/sub-01/day1_test_raw.fif"
    notes = mne.io.read_raw(path, verbose="error").annotations
    onsets, codes = notes.onset, notes.description
    rows = [
        {"onset": 1.0005 * onset + 71, "code": code, "image": f"{code[-2:]}.png"}
        for onset, code in zip(onsets, codes, strict=True)
    ]
    write(exported.root / "log.csv", rows, "onset,code,image")
    events = exported.json("decode caia-model", path, "--gallery gallery --table log.csv")["events"]
    assert [event["onset"] for event in events] == pytest.approx(onsets, abs=0.002)
    assert [event["marker"] for event in events] == [row["image"].strip() for row in rows]
