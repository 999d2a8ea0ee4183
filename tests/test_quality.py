import json

import mne
import numpy as np
import pytest
from helpers import array
from PIL import Image
from signals import EEG, ONCE, PLAIN, SPACED, WHITENED, cut, noise, placed, save, save_epochs, stretch


def quality(project, *parts):
    """The summary, which the JSON output and the file beside the epochs must agree on."""
    reported = project.json(*parts)["artifacts"][0]
    assert reported["quality"] == json.loads((project.root / reported["path"] / "quality.json").read_text())
    return reported["quality"]


def test_every_trial_is_kept_or_counted_under_one_reason(empty):
    raw = noise().set_annotations(mne.Annotations(4, 0.1, "BAD_cough"))
    raw[0, stretch(raw, 6, 6.1)] = 1e-2
    extra = {0.1: "train0", 11: "train0", 18.3: "train0", 24: "test0", 25.9: "test1"}
    save(empty, raw, [*ONCE, *extra.values()], [*SPACED, *extra])
    options = "--reject 500 --train-repetitions 1"
    reasons = ["outside the recording", "in a stretch marked bad", "over the limit of --reject"]
    reasons += ["overlaps a test trial", "beyond --train-repetitions"]
    assert quality(empty, PLAIN, options)["trials"] == {
        "train": {"found": 11, "kept": 6, "dropped": dict.fromkeys(reasons, 1)},
        "test": {"found": 5, "kept": 4, "dropped": {"outside the recording": 1}},
    }
    printed = empty.ok(PLAIN, options)
    assert "10 of 16" in printed.stdout and "dropped test trials (outside the recording: 1)" in printed.stderr


@pytest.mark.parametrize("kind", ["continuous", "epochs"])
@pytest.mark.parametrize("options", ["", "--reference average", "--reference Cz --highpass 1"])
def test_flat_and_noisy_channels_are_named_under_any_reference(empty, kind, options):
    raw = placed(noise()).apply_function(lambda x: 0 * x + 3e-4, "O1").apply_function(lambda x: 20 * x, "T7")
    save(empty, raw) if kind == "continuous" else save_epochs(empty, cut(raw))
    found = quality(empty, WHITENED, options)
    assert (found["flat_channels"], found["noisy_channels"], found["bad_channels"]) == (["O1"], ["T7"], ["T7", "O1"])
    assert "treated as bad (flat): O1" in empty.ok(WHITENED, options).stderr


def repeated(project, strength, shown):
    """Each picture has its own scalp pattern at 120 ms, and all share a far larger response at 200 ms."""
    random = np.random.default_rng(0)
    shown = random.permutation(shown)
    raw, onsets = noise(len(shown) / 2 + 3), 1 + 0.5 * np.arange(len(shown))
    patterns = {name: random.normal(size=(len(EEG), 1)) for name in sorted(set(shown))}
    own, shared = (np.exp(-(((np.arange(101) / 250 - peak) / 0.012) ** 2)) for peak in (0.12, 0.2))
    for name, onset in zip(shown, onsets, strict=True):
        during = stretch(raw, onset, onset + 0.4)
        raw[:, during] = raw[:, during][0] + strength * patterns[name] * own + 1e-4 * shared
    save(project, raw, shown, onsets)


PICTURES = [*(f"train{n}" for n in range(40)), "test0", "test1", "test2"]


def test_reliability_peaks_where_pictures_differ(empty):
    repeated(empty, 1e-5, PICTURES * 4)
    found = quality(empty, PLAIN)["reliability"]
    assert (found["split"], found["pictures"]) == ("train", 40)
    assert found["peak_time"] == pytest.approx(0.12, abs=0.005)
    assert found["peak"] == pytest.approx(100 / (100 + 98 / 2), abs=0.07)  # signal over signal and halved noise
    assert found["r"][found["times"].index(0.2)] == pytest.approx(0, abs=0.25)


def test_reliability_of_noise_is_near_zero(empty):
    repeated(empty, 0, PICTURES * 3)
    r = np.array(quality(empty, WHITENED)["reliability"]["r"])
    assert abs(r.mean()) < 0.03 and np.abs(r).max() < 0.2


def test_reliability_needs_repeats_of_training_pictures(empty):
    repeated(empty, 3e-5, PICTURES)
    assert quality(empty, WHITENED)["reliability"] is None
    repeated(empty, 3e-5, PICTURES + PICTURES[-3:] * 5)
    assert quality(empty, WHITENED)["reliability"] is None


def test_pad_keeps_the_sides_that_crop_cuts_off_and_reuses_the_epochs(empty):
    save(empty, noise())
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, :15, 0] = wide[:, 15:, 2] = 255  # a red left quarter
    for path in empty.root.glob("data/custom/pictures/*"):
        Image.fromarray(wide).save(path)
    epochs, cropped = empty.made(PLAIN), empty.made("saliency")
    assert empty.made(PLAIN, "--fit pad") == epochs
    padded = empty.made("saliency")
    cropped, padded = (array(made, "pair")[0, 0].transpose(1, 2, 0) for made in (cropped, padded))
    np.testing.assert_allclose(cropped[[5, 112], 20], [[0, 0, 255], [0, 0, 255]], atol=10)
    np.testing.assert_allclose(padded[[5, 112], 20], [[128, 128, 128], [255, 0, 0]], atol=10)
