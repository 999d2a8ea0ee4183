import numpy as np
import pytest
import torch
from helpers import SHARED, TINY, array, edited, first, needs_shared
from PIL import Image
from scipy import signal

from stages.datasets.simulate.retina import PLACES, PROPERTIES, drives

SIMULATE = f"simulate things-eeg --subjects 1 {TINY}"


def raw(folder, pattern="raw_eeg_training.npy"):
    return np.load(first(folder, pattern), allow_pickle=True).item()


@pytest.mark.parametrize(
    ("layout", "path", "start", "shape", "times"),
    [
        ("authors-17", "sub-01/preprocessed_eeg_training.npy", b"\x93NUMPY", (24, 2, 17, 100), 100),
        ("authors-63", "sub-01__63_channels/preprocessed_eeg_test.npy", b"\x93NUMPY", (6, 6, 64, 100), 100),
        ("nice", "sub-01/preprocessed_eeg_training.npy", b"\x80\x04", (24, 2, 63, 250), 300),
    ],
)
def test_the_numpy_layouts_open_as_the_real_ones_do(simulated, layout, path, start, shape, times):
    file = first(simulated(layout), path)
    assert file.read_bytes().startswith(start)
    content = np.load(file, allow_pickle=True)
    content = content if layout == "nice" else content.item()
    assert set(content) == {"preprocessed_eeg_data", "ch_names", "times"}
    assert (content["preprocessed_eeg_data"].shape, content["preprocessed_eeg_data"].dtype) == (shape, "f8")
    assert (len(content["times"]), content["times"][0], len(content["ch_names"])) == (times, -0.2, shape[2])


def test_the_ubp_layout_opens_as_the_real_one_does(simulated):
    content = torch.load(simulated("ubp") / "Preprocessed_data_250Hz_whiten/sub-01/train.pt", weights_only=False)
    assert (content["eeg"].shape, content["eeg"].dtype, len(content["times"])) == ((24, 2, 63, 250), "f2", 300)
    assert {content[key].shape for key in ("img", "label", "text", "session")} == {(24, 2)}
    assert content["img"][0, 0].startswith("train_images/00001_")
    assert content["ch_names"][46:49] == ["P7", "P5", "P3"]


def test_the_raw_layout_has_runs_of_20_and_half_the_concepts_each_day(simulated):
    days = [raw(simulated("raw"), f"ses-0{day}/raw_eeg_training.npy") for day in (1, 2)]
    assert (days[0]["sfreq"], days[0]["ch_names"][-1], len(days[0]["raw_eeg_data"])) == (1000, "stim", 64)
    events = [day["raw_eeg_data"][-1] for day in days]
    gaps = np.diff(np.flatnonzero(events[0]))
    assert set(gaps[:19]) == {200} and gaps[19] > 1000
    assert set(events[0]) & set(events[1]) == {0, 99999}
    assert set(events[0]) | set(events[1]) == {0, 99999, *range(1, 25)}


def response_alone(project, options=""):
    """The difference between two simulations that share their noise, and that noise."""
    project.ok(SIMULATE, "with", options)
    project.ok(SIMULATE, "without --snr 0")
    with_signal, noise = (raw(project.root / name)["raw_eeg_data"] for name in ("with", "without"))
    return with_signal[:-1] - noise[:-1], noise


def test_the_response_is_late_posterior_and_outlasts_the_next_onset(empty):
    response, noise = response_alone(empty)
    names, onsets = raw(empty.root / "with")["ch_names"], np.flatnonzero(noise[-1])
    assert names[response.std(1).argmax()][0] in "OP"
    first_trial, last_trial = (np.abs(response[:, at : at + 200]).mean(0) for at in (onsets[0], onsets[-1] + 200))
    assert first_trial[:25].max() < 0.02 * first_trial.max() and 70 < first_trial.argmax() < 200
    assert last_trial.max() > 0.1 * first_trial.max()


def test_each_subject_has_their_own_scalp_pattern(empty):
    for name, options in (("with", ""), ("without", "--snr 0")):
        empty.ok(SIMULATE, name, "--subjects 2", options)

    def pattern(subject):
        with_signal, noise = (raw(empty.root / name, f"{subject}/*/*test.npy") for name in ("with", "without"))
        response = (with_signal["raw_eeg_data"] - noise["raw_eeg_data"])[:-1]
        return np.linalg.svd(response, full_matrices=False)[0][:, 0]

    assert 0.5 < abs(pattern("sub-01") @ pattern("sub-02")) < 0.995


def test_a_few_trials_are_outliers(empty):
    empty.ok(SIMULATE, "noise --snr 0 --days 1 --test-images 30 --test-showings 20")
    data = raw(empty.root / "noise", "raw_eeg_test.npy")["raw_eeg_data"]
    eeg = data[:-1] - data[:-1].mean(1, keepdims=True)
    peaks = np.array([np.abs(eeg[:, at + 80 : at + 120].mean(1)).max() for at in np.flatnonzero(data[-1])])
    assert 0 < np.mean(peaks > 4 * np.median(peaks)) < 0.02


@pytest.mark.parametrize(
    ("patch", "driven"),
    [
        (np.full((32, 32, 3), (200, 80, 120)), "red-green"),
        (np.random.default_rng(0).integers(0, 256, (32, 32, 1)), "contrast"),
        (np.tile([0, 0, 255, 255], 8)[None, :, None], "0 deg"),
        (np.tile([0, 0, 255, 255], 8)[:, None, None], "90 deg"),
    ],
)
def test_a_patch_drives_its_own_property_at_its_own_place(tmp_path, patch, driven):
    for name, corner in (("upper left", np.s_[:32, :32]), ("lower right", np.s_[32:, 32:])):
        pixels = np.full((64, 64, 3), 128, np.uint8)
        pixels[corner] = patch
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    upper_left = drives([tmp_path / "upper left.png", tmp_path / "lower right.png"])[0, PROPERTIES.index(driven)]
    right, up = PLACES.T
    assert (upper_left[(right < -0.2) & (up > 0.2)] > 0).all()
    assert (upper_left[(right > 0.2) & (up < -0.2)] < 0).all()


def test_the_simulator_loads_no_network(empty):
    with empty.start(SIMULATE, "data", python=["-X", "importtime"]) as process:
        imported = {line.split("|")[-1].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "cv2" in imported and not {"torch", "open_clip"} & imported


def test_the_noise_is_1_over_f_with_alpha(empty):
    frequencies, power = signal.welch(response_alone(empty)[1][15], 1000, nperseg=1000)

    def level(low, high):
        return power[(frequencies >= low) & (frequencies <= high)].mean()

    assert 2 < level(16, 24) / level(64, 96) < 8
    assert level(9, 11) > 2 * level(5, 6)


@pytest.mark.parametrize(("band", "low", "high"), [("alpha", 7, 13), ("beta", 13, 30), ("gamma", 30, 50)])
def test_a_planted_band_holds_most_of_the_response(empty, band, low, high):
    frequencies, power = signal.periodogram(response_alone(empty, f"--band {band}")[0], 1000)
    assert power[:, (frequencies >= low) & (frequencies <= high)].sum() > 0.8 * power.sum()


def test_a_seed_repeats_and_subjects_differ(empty, simulated):
    empty.ok(SIMULATE, "again --subjects 2")
    empty.ok(SIMULATE, "other --seed 1")
    once = first(simulated("raw"), "raw_eeg_test.npy").read_bytes()
    assert first(empty.root / "again", "sub-01/*/raw_eeg_test.npy").read_bytes() == once
    assert first(empty.root / "again", "sub-02/*/raw_eeg_test.npy").read_bytes() != once
    assert first(empty.root / "other", "raw_eeg_test.npy").read_bytes() != once


def test_photographs_become_concepts(empty):
    (empty.root / "photos").mkdir()
    for number in range(10):
        Image.effect_noise((60, 40), 20 + number).save(empty.root / f"photos/My thing {number}.png")
    report = empty.json("simulate things-eeg data/things-eeg --images photos --subjects 1 --test-showings 1")
    assert (report["train_images"], report["test_images"]) == (32, 2)
    made = empty.made("preprocess things-eeg")
    assert {*array(made, "train_concept"), *array(made, "test_concept")} == {f"my_thing_{n}" for n in range(10)}


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(empty):
    (empty.root / "notes.txt").write_text("mine")
    assert "not empty" in empty.fails(SIMULATE, ".")
    assert "Found 0 pictures" in empty.fails(SIMULATE, "new --images nowhere")
    assert "Cannot read EEG from notes.txt" in empty.fails(SIMULATE, "new --background notes.txt")
    assert [path.name for path in empty.root.iterdir()] == ["notes.txt"]


@needs_shared
@pytest.mark.parametrize("name", ["eeglab_data.set", "test.vhdr", "test_bdf_stim_channel.bdf"])
def test_a_real_background_leaves_no_direction_free_of_noise(empty, name):
    empty.ok(SIMULATE, "data/things-eeg --snr 0 --background", SHARED / "formats" / name)
    eeg = raw(empty.data)["raw_eeg_data"][:-1]
    assert np.linalg.eigvalsh(np.corrcoef(eeg)).min() > 1e-4
    assert 5e-6 < eeg[14:17].std(1).mean() < 5e-5


@needs_shared
def test_the_default_noise_level_is_no_kinder_than_the_real_excerpt(empty):
    def odd_against_even(trials):
        odd, even = (trials[:, start:17:2, 26:60].mean(1) for start in (0, 1))
        correlation = np.corrcoef(odd - odd.mean(0), even - even.mean(0))[:200, 200:]
        return (correlation < correlation.diagonal()[:, None]).sum(1).mean() / 199

    options = "--layout authors-17 --exemplars 1 --test-images 200 --days 2 --test-showings 9"
    empty.ok("simulate things-eeg data/things-eeg", options, "--images", SHARED / "photos")
    files = empty.data.rglob("*eeg_test.npy")
    ours = [odd_against_even(np.load(f, allow_pickle=True).item()["preprocessed_eeg_data"].mean(2)) for f in files]
    real = odd_against_even(np.load(SHARED / "things-eeg2/sub-01_test_channel_mean.npy"))
    assert real - 0.04 < np.mean(ours) < real + 0.01


def test_the_label_lasts_until_every_simulated_file_is_replaced(empty):
    command = f"{SIMULATE} data/things-eeg --layout authors-17"
    empty.ok(command)
    for path in empty.data.rglob("preprocessed*.npy"):
        with edited(path) as content:
            content["preprocessed_eeg_data"] += 1
    assert empty.json("preprocess things-eeg")["artifacts"][0]["simulated"]
    for path in empty.data.rglob("*.jpg"):
        Image.new("RGB", (9, 9)).save(path)
    assert not empty.json("preprocess things-eeg")["artifacts"][0]["simulated"]
    first(empty.data, "preprocessed*.npy").unlink()
    assert "not empty" in empty.fails(command)
