import mne
import numpy as np
import pytest
from helpers import array, manifest
from hypothesis import given
from hypothesis import strategies as st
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

from stages.dsp.epoching import resample
from stages.preprocess import cleaning

pytestmark = pytest.mark.filterwarnings("ignore:filter_length", "ignore:Acquisition skips")


def interpolated(signal, *names):
    signal.info["bads"] = list(names)
    return signal.interpolate_bads()


def dropped(artifact, split="train"):
    return manifest(artifact)["info"]["quality"]["trials"][split]["dropped"]


def cut_apart(raw, clean, shown=ONCE, onsets=SPACED):
    """What MNE gives, with the training trials from a recording that has a line in place of each test trial."""
    hidden, is_test = np.zeros(raw.n_times, bool), np.array(["test" in name for name in shown])
    for onset in onsets[is_test]:
        hidden[stretch(raw, onset - 0.2, onset + 1)] = True
    samples = np.arange(raw.n_times)
    bridged = raw.copy().apply_function(lambda values: np.interp(samples, samples[~hidden], values[~hidden]))
    epochs, training = cut(clean(raw), onsets), cut(clean(bridged), onsets).get_data()
    return epochs.apply_function(
        lambda tests: np.where(is_test[epochs.selection, None, None], tests, training), channel_wise=False
    )


STEPS = {
    "--highpass 1 --lowpass 40": lambda signal: signal.filter(1, 40),
    "--highpass 0.1": lambda signal: signal.filter(0.1, None),
    "--reference average": lambda signal: signal.set_eeg_reference(),
    "--reference t7 T8": lambda signal: signal.set_eeg_reference(["T7", "T8"]),
    "--bad-channels Pz f3": lambda signal: interpolated(signal, "Pz", "F3"),
    "--bad-channels Pz --reference average --lowpass 30": lambda signal: (
        interpolated(signal, "Pz").set_eeg_reference().filter(None, 30)
    ),
}


@pytest.mark.parametrize("options", STEPS)
def test_cleaning_a_continuous_recording_equals_mne(empty, options):
    raw = placed(noise(rate=500, first_samp=1234))
    save(empty, raw)
    assert_equals_mne(empty.made(PLAIN, options), cut_apart(raw, STEPS[options]))


@pytest.mark.parametrize("options", STEPS)
def test_cleaning_ready_cut_epochs_equals_mne(empty, options):
    epochs = cut(placed(noise(rate=500)), tmin=-0.5, tmax=1.2, baseline=None)
    save_epochs(empty, epochs)
    assert_equals_mne(empty.made(PLAIN, options), STEPS[options](epochs).crop(-0.2, 1).apply_baseline())


def test_filtering_in_chunks_equals_filtering_whole(empty, monkeypatch):
    monkeypatch.setattr(cleaning, "VALUES_PER_CHUNK", 1)  # chunks of about 20 s
    raw, shown, onsets = noise(63), [*ONCE] * 4, 0.3 + 1.42 * np.arange(44)
    save(empty, raw, shown, onsets)
    made = empty.made(PLAIN, "--highpass 1 --lowpass 110 --notch 100 50 --tmax 1")
    assert_equals_mne(made, cut_apart(raw, lambda x: x.filter(1, 110).notch_filter([50, 100]), shown, onsets), shown)


@pytest.mark.parametrize("kind", ["continuous", "epochs"])
@pytest.mark.parametrize(
    ("rate", "options", "new_rate"),
    [(128, "", 128), (512, "", 250), (2048, "", 250), (600.615, "--sfreq 100", 100), (200, "--sfreq 500", 500)],
)
def test_any_rate_equals_mne(empty, kind, rate, options, new_rate):
    raw = noise(rate=rate, names=EEG[:3])
    save(empty, raw) if kind == "continuous" else save_epochs(empty, cut(raw, baseline=None))
    made = empty.made(PLAIN, "--tmin=-0.2", options)
    assert_equals_mne(made, cut(raw), rate=new_rate)
    samples = np.arange(-int(0.2 * new_rate), int(0.25 * new_rate) + 1)
    np.testing.assert_allclose(array(made, "time"), samples / new_rate)


@pytest.mark.parametrize("rates", [(512, 1000), (2048, 128)])
def test_runs_at_different_rates_give_one_response(empty, rates):
    def response(times):
        return 1e-5 * np.exp(-(((times - 0.13) / 0.04) ** 2))

    for run, rate in enumerate(rates):
        raw = noise(rate=rate, names=["O1", "O2"])
        raw[:] = response(raw.times % 2)
        save(empty, raw, stem=f"run{run}")
    made = empty.made(PLAIN)
    assert set(array(made, "train_repetitions")) == {2}
    assert (
        np.abs(array(made, "train_epochs") - response(array(made, "time"))).max() < 6e-7
    )  # MNE resamples to within 3 ms


@pytest.mark.parametrize("kind", ["continuous", "epochs"])
def test_trigger_delay_and_no_baseline_equal_mne(empty, kind):
    raw = noise(rate=500)
    save(empty, raw) if kind == "continuous" else save_epochs(empty, cut(raw, tmin=-0.3, tmax=1.1, baseline=None))
    assert_equals_mne(empty.made(PLAIN, "--trigger-delay 0.034"), cut(raw, SPACED + 0.034))
    assert_equals_mne(empty.made(PLAIN, "--trigger-delay=-0.02 --no-baseline"), cut(raw, SPACED - 0.02, baseline=None))


def test_epochs_that_start_at_the_picture_say_that_they_got_no_baseline(empty):
    epochs = cut(noise(), tmin=0, baseline=None)
    save_epochs(empty, epochs)
    assert "no baseline was subtracted" in empty.ok(PLAIN).stderr
    assert "baseline" not in empty.ok(PLAIN, "--no-baseline").stderr
    assert_equals_mne(empty.made(PLAIN), epochs)


@pytest.mark.parametrize("kind", ["continuous", "epochs"])
def test_reject_equals_mne_up_to_the_end_of_the_window(empty, kind):
    raw = noise()
    for trial, seconds in [(1, -0.1), (2, 0.2), (3, 0.6), (9, 0.1)]:
        raw[4, stretch(raw, SPACED[trial] + seconds, SPACED[trial] + seconds + 0.02)] = 1e-3
    save(empty, raw) if kind == "continuous" else save_epochs(empty, cut(raw))
    made = empty.made(PLAIN, "--reject 150")
    assert_equals_mne(made, cut(raw, reject={"eeg": 150e-6}, reject_tmax=0.25))
    assert dropped(made) == {"over the limit of --reject": 2}
    assert "Raise --reject, which is in microvolts" in empty.fails(PLAIN, "--reject 0.00015")


def test_each_remedy_that_is_offered_for_nan_works(empty):
    raw = placed(noise())
    raw[EEG.index("Pz"), stretch(raw, 4.7, 4.8)] = np.nan
    save(empty, raw)
    assert "channel Pz, in a trial of pictures/train1.png" in empty.fails(WHITENED)
    assert dropped(empty.made(WHITENED, "--reject 500")) == {"over the limit of --reject": 1}
    assert dropped(empty.made(WHITENED, "--bad-channels Pz")) == {}


def test_bad_channels_come_from_the_file_and_from_the_subjects_own_option(empty):
    raw = placed(noise())
    raw.info["bads"] = ["O1"]
    for subject in (1, 2):
        save(empty, raw, stem=f"sub-0{subject}")
    for subject, bad in [(1, ["O1"]), (2, ["O1", "Pz"])]:
        made = empty.made(PLAIN, "--bad-channels 2:Pz --subject", subject)
        assert_equals_mne(made, cut(interpolated(raw.copy(), *bad)))


def test_without_positions_standard_names_are_placed_and_others_are_zeroed(empty):
    raw = noise(names=[*EEG, "X1"])
    save(empty, raw)
    assert "cannot interpolate X1" in empty.ok(PLAIN, "--bad-channels Pz X1 --reference average").stderr
    expected = interpolated(raw.pick(EEG).set_montage("colin27_1005"), "Pz").set_eeg_reference()
    made = empty.made("preprocess custom --whiten none --bad-channels Pz X1 --reference average --channels", *EEG)
    assert_equals_mne(made, cut(expected))
    assert not array(empty.made(PLAIN, "--bad-channels X1"), "test_epochs")[:, -1].any()


@pytest.mark.parametrize("kind", ["continuous", "epochs"])
def test_projectors_are_applied(empty, kind):
    raw = noise()
    raw.add_proj(mne.compute_proj_raw(raw, n_eeg=2))
    save(empty, raw) if kind == "continuous" else save_epochs(empty, cut(raw, proj=False))
    assert_equals_mne(empty.made(PLAIN), cut(raw, proj=True))


@pytest.mark.parametrize("date", [None, 1e9])
def test_bad_stretches_and_events_of_a_fif_file_that_starts_late(empty, date):
    raw = noise(first_samp=5000).set_meas_date(date)
    notes = [(4.9, 1.0, "BAD_blink"), (10.1, 0, "bad"), (15.2, 0.5, "BAD_between"), *((t, 0, "7") for t in SPACED)]
    save(empty, raw.set_annotations(mne.Annotations(*zip(*notes, strict=True))), onsets=None)
    made = empty.made(PLAIN)
    assert_equals_mne(made, cut(raw))
    assert dropped(made) == {"in a stretch marked bad": 3}


@pytest.mark.parametrize("kind", ["fif", "skipped", "eeglab", "brainvision"])
def test_no_trial_and_no_filter_crosses_a_break(empty, kind):
    raw = mne.concatenate_raws([noise(12.4), noise(13.6, seed=1)])  # the offsets jump in the sixth trial
    if kind == "skipped":
        raw.set_annotations(mne.Annotations(12.4, 0.8, "BAD_ACQ_SKIP"))
    stem = describe(empty, "run1")
    if kind == "eeglab":
        raw.copy().set_annotations(mne.Annotations(12.4, 5, "boundary")).export(f"{stem}.set")
    elif kind == "brainvision":
        raw.copy().set_annotations(None).export(f"{stem}.vhdr", verbose="error")
        with stem.with_suffix(".vmrk").open("a") as markers:
            markers.write("Mk1=New Segment,,1,1,0\nMk2=New Segment,,3101,1,0\n")
    else:
        save(empty, raw)
    made = empty.made(PLAIN, "--highpass 0.5")
    assert dropped(made) == {"in a stretch marked bad": 1}
    assert_equals_mne(made, cut_apart(raw, lambda x: x.filter(0.5, None)))


def neuromag():
    """Thirty sites with a magnetometer and two gradiometers each, an EEG cap and a trigger."""
    sensors = mne.channels.read_meg_canonical_info("neuromag")
    sensors = mne.pick_info(sensors, [row for row in range(306) if row // 3 % 10 < 3][:90])
    raw = noise(names=[*sensors.ch_names, *EEG, "STI 014"], types=[*sensors.get_channel_types(), *["eeg"] * 13, "stim"])
    for channel, sensor in zip(raw.info["chs"], sensors["chs"], strict=False):
        channel.update(loc=sensor["loc"], coil_type=sensor["coil_type"])
    raw.info["dev_head_t"] = mne.transforms.Transform("meg", "head")
    return placed(raw.apply_function(lambda x: x * 1e-8, "mag").apply_function(lambda x: x * 4e-7, "grad"))


def test_magnetometers_and_gradiometers(empty):
    raw = neuromag()
    raw[0, stretch(raw, 4.1, 4.12)] = raw[0, 0][0] + 3e-10  # a gradiometer
    raw.add_proj(mne.compute_proj_raw(raw, n_grad=1, n_mag=1, n_eeg=0))
    raw.info["bads"] = raw.ch_names[4:6]
    save(empty, raw)
    made = empty.made(PLAIN, "--reject 2000")
    assert len(array(made, "channel")) == 90 and dropped(made) == {"over the limit of --reject": 1}
    assert_equals_mne(made, cut(raw, reject={"mag": 2000e-15, "grad": 2000e-13}).interpolate_bads())
    whitened = empty.made(WHITENED)
    spreads, quality = array(whitened, "test_epochs").std(axis=(0, 2)), manifest(whitened)["info"]["quality"]
    assert np.median(spreads) == pytest.approx(1, abs=0.3) and spreads.max() < 1.5
    assert quality["flat_channels"] == quality["noisy_channels"] == []
    assert_equals_mne(empty.made(PLAIN, "--sensors eeg --reference average"), cut(raw.set_eeg_reference()))
    assert "no reference electrode" in empty.fails(PLAIN, "--reference average")


@pytest.mark.parametrize(
    ("options", "marked"),
    [
        ("--reference average", None),
        ("--reference Cz", None),
        ("--bad-channels Pz O1 --reference average --lowpass 30", None),
        ("", "run1"),
        ("", "run2"),
    ],
)
def test_whitening_treats_training_and_test_alike_when_rank_is_lost(empty, options, marked):
    for stem, split in [("run1", "train"), ("run2", "test")]:  # the same signal, so the epochs must be the same
        raw = placed(noise(names=[*EEG, "Fz"]))
        raw.info["bads"] = ["Pz"] * (stem == marked)
        save(empty, raw.pick(EEG) if split == "train" else raw, [f"{split}{n:02}" for n in range(11)], stem=stem)
    made = empty.made(WHITENED, options)
    np.testing.assert_allclose(array(made, "test_epochs"), array(made, "train_epochs"), atol=1e-4)
    assert 0.5 < array(made, "test_epochs").std() < 1.2


@pytest.mark.parametrize("options", ["--no-baseline", "--lowpass 40", "--highpass 1"])
def test_a_railed_channel_without_a_position_is_zero_after_whitening(empty, options):
    raw = noise(rate=512)
    raw[EEG.index("Oz")] = 0.26
    save(empty, raw.rename_channels({"Oz": "X1"}))  # which cannot be interpolated
    made = empty.made(WHITENED, "X1", options)
    assert np.abs(array(made, "train_epochs")[:, array(made, "channel").tolist().index("X1")]).max() < 1e-2
    assert manifest(made)["info"]["quality"]["zeroed_channels"] == ["X1"]


@pytest.mark.parametrize("options", ["", "--reference average --bad-channels Pz", "--reference EXG1"])
def test_trigger_and_eye_rows_never_reach_the_epochs(empty, options):
    found = []
    for level in (0, 1):
        raw = noise(names=[*EEG, "EXG1", "Trigger", "HEOG", "eye", "code"], types=[*["eeg"] * 16, "eog", "stim"])
        raw[-4:] = level * (raw.times % 2 < 0.1)
        save(empty, placed(raw).set_eeg_reference(projection=True))
        found.append(empty.made(WHITENED, options))
    assert sorted(array(found[0], "channel")) == sorted(EEG)
    np.testing.assert_array_equal(array(found[0], "test_epochs"), array(found[1], "test_epochs"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lowpass 125", "holds nothing from 125 Hz"),
        ("--notch 150", "holds nothing from 125 Hz"),
        ("--notch 50 50.5", "from each other"),
        ("--reference M1", "no channel 'M1'"),
        ("--reference Trigger", "no channel 'Trigger'"),
        ("--reference code", "no channel 'code'"),
        ("--reference X1 --bad-channels X1", "is a bad channel"),
        ("--bad-channels Pzz", "Pz"),
        ("--trigger-delay 16", "in seconds"),
    ],
)
def test_impossible_cleaning_gets_one_line(empty, options, message):
    save(empty, noise(names=[*EEG, "X1", "Trigger", "code"], types=[*["eeg"] * 15, "stim"]))
    assert message in empty.fails(PLAIN, options)


@given(st.integers(20, 2600), st.sampled_from([100, 128, 200, 250, 500, 512, 1000, 1200, 2048]), st.integers(100, 1000))
def test_resampling_equals_mnes(length, rate, new_rate):
    signals = np.random.default_rng(length).normal(size=(2, length))
    expected = mne.filter.resample(signals, new_rate, rate, npad="auto", pad="edge", verbose="error")
    np.testing.assert_allclose(resample(signals, new_rate / rate), expected, atol=1e-9)
