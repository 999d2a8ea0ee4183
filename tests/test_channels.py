"""Only brain signals, in one unit, from one person."""

import shutil
from pathlib import Path

import edfio
import mne
import numpy as np
import pytest
from helpers import SHARED, array, manifest, needs_shared
from signals import (
    EEG,
    ONCE,
    PLAIN,
    SPACED,
    WHITENED,
    assert_equals_mne,
    cut,
    describe,
    noise,
    placed,
    save,
    save_epochs,
    stretch,
)
from travel import save_tiny_backbone

from stages.datasets.caps import montage_of
from stages.datasets.channels import POSTERIOR_EEG, matched
from stages.datasets.naming import require_one_person
from stages.errors import CaiaError
from stages.preprocess.odd_channels import odd_responses

TICKS, RANDOM = np.arange(26 * 250), np.random.default_rng(0)
CODE = TICKS // 500 + 1
PULSES = CODE * (TICKS % 500 < 12)
HOUSEKEEPING = {  # in microvolts, so that their size does not give them away
    "pulses": PULSES,
    "held code": CODE,
    "analogue trigger": 5 * PULSES + RANDOM.normal(0, 0.3, len(TICKS)),
    "filtered trigger": mne.filter.filter_data(5.0 * PULSES, 250, None, 40, verbose="error"),
    "ramp": TICKS / 10,
    "sawtooth": TICKS % 32,
    "contact quality": RANDOM.integers(0, 5, len(TICKS)),
    "motion": 100 * mne.filter.filter_data(RANDOM.normal(size=len(TICKS)), 250, None, 2, verbose="error"),
}


def with_rows(raw, rows):
    extra = mne.io.RawArray(1e-6 * np.array([*rows.values()]), mne.create_info(list(rows), 250, "eeg"))
    return raw.copy().add_channels([extra], force_update_info=True)


def store(project, raw, kind):
    if kind == "continuous":
        save(project, raw)
    elif kind == "epochs":
        save_epochs(project, cut(raw))
    else:
        stem = describe(project, "run1")
        np.save(stem, 1e6 * cut(raw).get_data())
        stem.with_suffix(".json").write_text(f'{{"sfreq": 250, "tmin": -0.2, "channels": "{" ".join(raw.ch_names)}"}}')


def quality(artifact):
    return manifest(artifact)["info"]["quality"]


def assert_same_epochs(one, other):
    assert array(one, "channel").tolist() == array(other, "channel").tolist()
    for name in ("train_epochs", "test_epochs"):
        np.testing.assert_allclose(array(one, name), array(other, name), atol=1e-4 * array(other, name).std())


@pytest.mark.parametrize("kind", ["continuous", "epochs", "array"])
def test_housekeeping_rows_change_nothing_though_they_outnumber_the_electrodes(empty, kind):
    rows = {f"ch{number}": row for number, row in enumerate([*HOUSEKEEPING.values()] * 2)}
    store(empty, noise(), kind)
    expected = empty.made(WHITENED, "--reference average")
    store(empty, with_rows(noise(), rows), kind)
    made = empty.made(WHITENED, "--reference average")
    assert_same_epochs(made, expected)
    assert quality(made)["left_out_channels"] == dict.fromkeys(rows, "holds steps, pulses or counts")


def test_a_trigger_under_an_electrodes_name_is_interpolated_only_if_it_is_asked_for(empty):
    raw = placed(noise())
    raw[EEG.index("Oz")] = 1e-6 * PULSES
    save(empty, raw)
    for command in (PLAIN, "inspect data/custom --channels all"):
        assert "left out (holds steps, pulses or counts): Oz" in empty.ok(command).output
    raw.info["bads"] = ["Oz"]
    assert_equals_mne(empty.made("preprocess custom --whiten none --channels all Oz"), cut(raw.interpolate_bads()))
    assert "Oz is no reference" in empty.fails(PLAIN, "--reference Oz")


def test_names_and_units_in_the_header_rule_out_rows_but_no_electrode(empty):
    units = dict.fromkeys(["O1", "Temporal-L", "EXG Channel 3", "CQ.O1", "MOT.Q0"], "uV") | {"ch6": "deg/s"}
    rows = zip(1e6 * noise(names=units).get_data(), units, strict=True)
    signals = [edfio.EdfSignal(row, 250, label=name, physical_dimension=units[name]) for row, name in rows]
    edfio.Edf(signals).write(f"{describe(empty, 'run1')}.edf")
    made = empty.made(PLAIN)
    assert sorted(array(made, "channel")) == ["EXG Channel 3", "O1", "Temporal-L"]
    assert quality(made)["left_out_channels"]["ch6"] == "not in volts"
    assert "Its ch6 is not in volts" in empty.fails(WHITENED, "ch6")


@pytest.mark.parametrize("rows", ["all", "Oz"])
@pytest.mark.parametrize(
    "spoil", [lambda x: np.round(x / 1e-5) * 1e-5, lambda x: np.clip(x, *np.quantile(x, [0.3, 0.7]))]
)
def test_coarse_or_clipped_eeg_is_kept(empty, spoil, rows):
    raw = noise().apply_function(lambda x: x - x.mean()).apply_function(spoil, rows)
    save(empty, raw)
    assert_equals_mne(empty.made(PLAIN), cut(raw))


@pytest.mark.parametrize("size", [0, 0.05, 300, 1e5])
def test_unconnected_channels_change_nothing_though_they_are_the_majority(empty, size):
    options = "preprocess custom --channels O1 Oz O2 --reference average"
    save(empty, noise())
    expected = empty.made(options)
    loose = {f"AF{number}h": size * np.random.default_rng(number).normal(size=len(TICKS)) for number in range(14)}
    save(empty, with_rows(noise(), loose))
    made = empty.made(options)
    assert_same_epochs(made, expected)
    assert quality(made)["left_out_channels"] == dict.fromkeys(loose, "flat" if size < 1 else "noisy")


def test_a_large_response_on_one_electrode_is_neither_a_trigger_nor_wild(empty):
    raw = noise().apply_function(lambda x: x + 2e-3 * np.roll(PULSES, 15), "Oz")
    save(empty, raw)
    assert_equals_mne(empty.made(PLAIN), cut(raw))


def test_line_noise_that_is_filtered_out_makes_no_channel_wild(empty):
    save(empty, noise().apply_function(lambda x: x + 5e-4 * np.sin(TICKS * 2 * np.pi / 5), "Oz"))
    assert quality(empty.made(PLAIN))["found_bad_channels"] == {"Oz": "noisy"}
    assert quality(empty.made(PLAIN, "--notch 50"))["found_bad_channels"] == {}


def test_test_trials_decide_nothing_about_a_channel(empty):
    raw = noise()
    save(empty, raw)
    before, tested = empty.made(WHITENED), stretch(raw, SPACED[8] - 0.5, 26)
    raw[0, tested] = 100 * raw[0, tested][0]
    save(empty, raw)
    assert "warning: noisy channels: Fp1" in empty.ok(WHITENED).stderr
    np.testing.assert_array_equal(array(empty.made(WHITENED), "whitener"), array(before, "whitener"))


def test_a_column_of_codes_or_of_trial_numbers_is_no_neuron(empty):
    shown, random = ONCE * 3, np.random.default_rng(0)
    counts = random.poisson([0, 0.05, 0.5, 20], (len(shown), 4))
    np.save(describe(empty, "units", shown, None), np.c_[counts, np.arange(33) % 11, np.arange(33)])
    assert array(empty.made("preprocess custom"), "channel").tolist() == ["ch001", "ch002", "ch003", "ch004"]


@needs_shared
def test_real_neurons_are_all_kept():
    human, retina = np.load(SHARED / "neurons/human/mtl1.npz"), np.load(SHARED / "neurons/retina/rec1.npz")
    assert not any(odd_responses(human["counts"].astype(float), human["picture"]))
    assert not any(odd_responses(retina["counts"][:, :4].reshape(240, 38, 30).astype(float), np.arange(240) // 4))


OLD_NAMES = {"P7": "T5", "P8": "EEG T6-Ref"}


def test_t5_and_t6_are_p7_and_p8_and_a_channel_of_one_run_is_named(empty):
    runs = [noise(names=[*POSTERIOR_EEG, "Fz"]), noise(names=POSTERIOR_EEG, seed=1)]
    save(empty, runs[0])
    save(empty, runs[1], stem="run2")
    expected = empty.made("preprocess custom --bad-channels P8")
    save(empty, runs[1].rename_channels(OLD_NAMES), stem="run2")
    made = empty.made("preprocess custom --bad-channels T6")
    assert_same_epochs(made, expected)
    assert quality(made)["left_out_channels"] == {"Fz": "not in every run"}
    assert "Fz (see run2_raw.fif)" in " ".join(manifest(made)["info"]["cautions"])


def test_a_list_with_both_names_tells_them_apart():
    assert matched(["p7", "T5"], ["T5", "P7"]) == {"p7": "P7", "T5": "T5"}
    assert matched(["P7", "T5"], ["P7"]) == {"P7": "P7"}
    assert matched(["T3"], ["T7"]) == {"T3": "T7"}


def test_an_exported_model_repairs_and_ignores_the_same_rows(empty):
    shown = [f"{split}{number:02}" for split, count in (("train", 19), ("test", 3)) for number in range(count)]
    raw = with_rows(noise(names=POSTERIOR_EEG), {"ch18": PULSES}).apply_function(lambda x: 0 * x, "P8")
    save(empty, raw, shown, 1 + 1.1 * np.arange(22))
    empty.ok("preprocess custom --reference average")
    save_tiny_backbone(empty.root)
    empty.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    empty.ok("train --preset linear")
    empty.ok("export-model")
    other = raw.copy().apply_function(lambda x: x + 1e-3 * np.sin(TICKS), ["P8", "ch18"]).rename_channels(OLD_NAMES)
    for name, each in [("same", raw), ("other", other)]:
        each.save(empty.root / f"{name}_raw.fif", fmt="double")
        table = "--gallery data/custom/pictures --table data/custom/run1.csv"
        empty.ok(f"decode caia-model {name}_raw.fif --scores {name}.npy", table)
    np.testing.assert_allclose(np.load(empty.root / "other.npy"), np.load(empty.root / "same.npy"), atol=1e-5)
    scores = []
    for gain in (0, 1000):  # a whitener that is learnt anew keeps odd channels out too
        run = noise(names=POSTERIOR_EEG, seed=1).apply_function(lambda x, gain=gain: gain * x, "Oz")
        run.save(empty.root / f"rest{gain}_raw.fif", fmt="double")
        empty.ok(f"decode caia-model same_raw.fif --scores {gain}.npy --recalibrate rest{gain}_raw.fif", table)
        scores.append(np.load(empty.root / f"{gain}.npy"))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_rows_of_channels_tsv_match_in_any_spelling_or_are_named(empty):
    folder = empty.root / "data/bids/sub-01/eeg"
    folder.mkdir(parents=True)
    describe(empty, "run1")
    shutil.move(empty.root / "data/custom/pictures", folder.parents[1] / "stimuli")
    events = (empty.root / "data/custom/run1.csv").read_text().replace(",", "\t").replace("image", "stim_file")
    (folder / "sub-01_task-a_events.tsv").write_text(events)
    noise().export(folder / "sub-01_task-a_eeg.edf")

    def listing(*rows):
        (folder / "sub-01_task-a_channels.tsv").write_text("\n".join(["name type status", *rows]).replace(" ", "\t"))

    listing("EEG-OZ EEG bad", "T3 EEG bad", "fp1 EOG good", "FCz EEG good")
    info = manifest(empty.made("preprocess bids --channels all"))["info"]
    assert info["quality"]["bad_channels"] == ["T7", "Oz"] and "lacks: FCz" in " ".join(info["cautions"])
    assert info["quality"]["left_out_channels"] == {"Fp1": "of type EOG in channels.tsv"}
    listing("0z EEG bad")
    assert "rules out 0z" in empty.fails("preprocess bids --channels all")


def banks(letters, size=32):
    return [f"{letter}{number + 1}" for letter in letters for number in range(size)]


@pytest.mark.parametrize(
    ("names", "montage"),
    [
        ([*banks("ABCD"), "EXG1", "M1"], "biosemi128"),
        (banks("ABCDEFGH"), "biosemi256"),
        (banks("AB"), None),
        (banks("ABCDEFGH", 16), None),
        (banks("C", 6), None),
        ([*banks("E", 128), "Cz"], None),
        (["C3", "C4", "P3", "P4", "T5", "O1"], "colin27_1005"),
        ([*EEG, "X1", "A1"], "colin27_1005"),
    ],
)
def test_a_cap_gives_positions_only_if_it_is_certain(names, montage):
    assert montage_of(names) == montage


def test_biosemis_c3_is_interpolated_at_biosemis_place(empty):
    raw = noise(names=banks("ABCD"))
    save(empty, raw)
    raw.set_montage("biosemi128").info["bads"] = ["C3"]
    assert_equals_mne(
        empty.made("preprocess custom --whiten none --channels C3 --bad-channels C3"), cut(raw.interpolate_bads())
    )


@pytest.mark.parametrize(
    ("stem", "shown", "factor"), [("run2", ONCE, 1e3), ("day2", ONCE[8:], 1e-6), ("run2", ONCE, 0)]
)
def test_runs_in_other_units_are_refused(empty, stem, shown, factor):
    save(empty, noise())
    save(empty, noise(seed=1).apply_function(lambda x: factor * x), shown, SPACED[: len(shown)], stem)
    message = empty.fails(WHITENED)
    assert ("not in one unit" if factor else "is flat") in message and f"{stem}_raw.fif" in message
    assert empty.json("inspect data/custom --channels all")["subjects"][0]["missing"] == [
        message.removeprefix("error: ")
    ]


def test_joined_runs_in_other_units_are_refused(empty):
    save(empty, mne.concatenate_raws([noise(9.5), noise(16.5, seed=1).apply_function(lambda x: 1e3 * x)]))
    assert "run1_raw.fif from 9.5 s" in empty.fails(PLAIN)
    save(empty, noise().apply_function(lambda x: x * np.where(np.arange(len(x)) < 900, 1e6, 1)))  # with no mark
    assert "not in one unit" in empty.fails(PLAIN)


COPIES = {
    "with another table": lambda project, raw: save(project, raw, ONCE[::-1], SPACED + 0.5, "run2"),
    "as EDF": lambda project, raw: raw.export(f"{describe(project, 'run2')}.edf"),
    "cropped": lambda project, raw: save(project, raw.crop(7), ONCE[3:], SPACED[3:] - 7, "run2"),
    "cleaned": lambda project, raw: save(project, raw.filter(1, 30).resample(100).set_eeg_reference(), stem="run2"),
    "as epochs": lambda project, raw: save_epochs(project, cut(raw)[1:], ONCE[1:], "run2"),
}


def responding(seed):
    """Each picture evokes its own pattern, far larger than the noise."""
    raw = noise(seed=seed)
    for number, onset in enumerate(SPACED):
        during = stretch(raw, onset + 0.04, onset + 0.5)
        raw[:, during] = raw[:, during][0] + np.random.default_rng(number).normal(0, 5e-5, raw[:, during][0].shape)
    return raw


@pytest.mark.parametrize("copy", COPIES)
def test_a_run_that_is_there_twice_is_refused(empty, copy):
    save(empty, responding(0))
    COPIES[copy](empty, responding(0))
    assert "one run is there twice" in empty.fails(PLAIN)


def test_runs_with_one_schedule_and_the_same_responses_are_no_copies(empty):
    for run in (1, 2):
        save(empty, responding(run), stem=f"run{run}")
    assert set(array(empty.made(PLAIN), "train_repetitions")) == {2}


@pytest.mark.parametrize(
    ("one", "other", "is_one_person"),
    [
        ("controls/sub-01/a.edf", "patients/sub-01/a.edf", False),
        ("site1/sub-01_run1.edf", "site2/sub-01_run2.edf", False),
        ("sub-01_young/a.edf", "sub-01_old/a.edf", False),
        ("sub-1/eeg/sub-1_eeg.edf", "sub-01/eeg/sub-01_eeg.edf", False),
        ("sub-01/a.edf", "pilot.edf", False),
        ("sub-01_patient.edf", "sub-01_control.edf", False),
        ("sub-ctrl_01.edf", "sub-ctrl_02.edf", False),
        ("sub-01_faces_1.edf", "sub-01_houses_2.edf", True),
        ("ses-1/sub-01/a.edf", "ses-2/sub-1/a.edf", True),
        ("train_data/sub-01/a.edf", "test_data/sub-01/a.edf", True),
        ("2024-03-01/sub-01_a.edf", "2024-03-08/sub-01_b.edf", True),
        ("sub-01/faces/sub-01_a.edf", "sub-01/houses/b.edf", True),
        ("day1/run1.edf", "day2/run1.edf", True),
    ],
)
def test_which_folders_are_one_person(one, other, is_one_person):
    root = Path("study")
    if is_one_person:
        require_one_person("sub-01", [root / one, root / other], root)
    else:
        with pytest.raises(CaiaError, match="would both be sub-01"):
            require_one_person("sub-01", [root / one, root / other], root)


def test_two_people_of_one_name_are_refused_by_preprocess_and_inspect(empty):
    for seed, group in enumerate(["controls", "patients"]):
        (empty.root / "data/custom" / group / "sub-01").mkdir(parents=True)
        save(empty, noise(seed=seed), stem=f"{group}/sub-01/run1")
    assert "would both be sub-01" in empty.fails(PLAIN)
    assert not empty.json("inspect data/custom --channels all")["ready"]
