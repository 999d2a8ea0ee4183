import numpy as np
import pytest
from helpers import array, manifest
from signals import PLAIN, WHITENED, cut, describe, noise, save, save_epochs, stretch

# An epoch spans -0.2 to 0.27 s, so at five pictures a second it overlaps two neighbours on either side.
STREAM = [f"test{n}" if n in (10, 11, 25, 39) else f"train{n:02}" for n in range(40)]
ONSETS = 2 + 0.2 * np.arange(40)
OVERLAPPING = [8, 9, 12, 13, 23, 24, 26, 27, 37, 38]
IS_TEST = np.array(["test" in name for name in STREAM])


def with_other_test_samples(raw, onsets):
    changed = raw.copy()
    for onset in onsets:
        during = stretch(raw, onset - 0.2, onset + 0.27)
        changed[:, during] = 50 * raw[:, during][0][::-1]
    return changed


def assert_only_the_test_differs(before, after, tolerance=0):
    for name in ("train_epochs", "whitener"):
        np.testing.assert_allclose(array(after, name), array(before, name), rtol=tolerance, atol=tolerance)
    assert not np.allclose(array(after, "test_epochs"), array(before, "test_epochs"), atol=1)


def cautions(artifact):
    return " ".join(manifest(artifact)["info"]["cautions"])


def write_stream(project, raw, kind):
    epochs = cut(raw, ONSETS, baseline=None)
    if kind == "continuous":
        save(project, raw, STREAM, ONSETS)
    elif kind == "epochs":
        save_epochs(project, epochs, STREAM)
    elif kind == "a file for each split":
        for stem, rows in [("train", ~IS_TEST), ("test", IS_TEST)]:
            save_epochs(project, epochs[rows], np.array(STREAM)[rows], stem)
    else:
        stem = describe(project, "run1", STREAM, ONSETS if kind == "array" else None)
        np.save(stem, epochs.get_data())
        stem.with_suffix(".json").write_text(f'{{"sfreq": {raw.info["sfreq"]}, "tmin": -0.2}}')


@pytest.mark.parametrize(
    ("kind", "rate", "options"),
    [
        ("continuous", 250, ""),
        ("continuous", 512, "--reference average --bad-channels Pz"),
        ("epochs", 512, ""),
        ("a file for each split", 500, ""),
        ("array", 500, ""),
    ],
)
def test_no_test_sample_reaches_training_or_the_whitener(empty, kind, rate, options):
    raw, made = noise(12, rate), []
    for signal in (raw, with_other_test_samples(raw, ONSETS[IS_TEST])):
        write_stream(empty, signal, kind)
        made.append(empty.made(WHITENED, options))
    kept = [f"pictures/{name}.png" for n, name in enumerate(STREAM) if n not in OVERLAPPING and "train" in name]
    assert array(made[0], "train_image").tolist() == kept
    assert manifest(made[0])["info"]["quality"]["trials"] == {
        "train": {"found": 36, "kept": 26, "dropped": {"overlaps a test trial": 10}},
        "test": {"found": 4, "kept": 4, "dropped": {}},
    }
    assert_only_the_test_differs(*made)


@pytest.mark.parametrize(("apart", "kept"), [(0.472, 0), (0.48, 2)])
def test_one_shared_sample_is_an_overlap(empty, apart, kept):
    save(empty, noise(12), ["train0", "test0", "train1", "train2", "test1"], [3 - apart, 3, 3 + apart, 6, 9])
    assert len(array(empty.made(PLAIN), "train_image")) == 1 + kept


def test_epochs_of_separate_runs_do_not_overlap_although_their_clocks_do(empty):
    for stem, late in [("train", 0), ("test", 0.1)]:
        save_epochs(empty, cut(noise(12), ONSETS + late), [f"{stem}{n}" for n in range(40)], stem)
    assert len(array(empty.made(PLAIN), "train_image")) == 40


def test_epochs_without_onsets_carry_a_caution(empty):
    write_stream(empty, noise(12), "untimed array")
    assert "do not say when they were recorded" in cautions(empty.made(PLAIN))


def test_a_stream_that_leaves_no_training_trial_says_what_to_do(empty):
    save(empty, noise(12), [f"{'test' if n % 2 else 'train'}{n}" for n in range(40)], ONSETS)
    assert "(overlaps a test trial: 20). Show test pictures in runs of their own" in empty.fails(PLAIN)


@pytest.mark.parametrize("kind", ["continuous", "epochs", "a file for each split"])
@pytest.mark.parametrize("options", ["--highpass 0.5", "--lowpass 20 --notch 50"])
def test_no_filter_brings_a_test_sample_into_training(empty, kind, options):
    raw, made = noise(12), []
    for signal in (raw, with_other_test_samples(raw, ONSETS[IS_TEST])):
        write_stream(empty, signal, kind)
        made.append(empty.made(WHITENED, options))
    assert len(array(made[0], "train_image")) == 26
    assert_only_the_test_differs(*made)


def test_a_filter_carries_nothing_over_a_pause_longer_than_its_reach(empty):
    raw, made, onsets = noise(16), [], np.r_[ONSETS[:36], 12 + 0.2 * np.arange(4)]
    for signal in (raw, with_other_test_samples(raw, onsets[36:])):
        save(empty, signal, sorted(STREAM, reverse=True), onsets)
        made.append(empty.made(WHITENED, "--highpass 1 --lowpass 40"))
    assert_only_the_test_differs(*made, 1e-4)
