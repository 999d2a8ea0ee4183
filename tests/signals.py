"""Small recordings with known content, and what a plain MNE script makes of them."""

import mne
import numpy as np
from helpers import array
from PIL import Image

EEG = "Fp1 Fp2 F3 F4 Cz T7 T8 P3 Pz P4 O1 Oz O2".split()  # noqa: SIM905
# Each picture is shown once, so each stored row is one trial.
ONCE = [f"{split}{number}" for split, count in (("train", 8), ("test", 3)) for number in range(count)]
SPACED = 2 + 2.0 * np.arange(len(ONCE))
PLAIN = "preprocess custom --channels all --whiten none"
WHITENED = "preprocess custom --channels all"


def noise(seconds=26, rate=250, names=EEG, types="eeg", seed=0, first_samp=0):
    """About 10 microvolts, correlated across channels, on an amplifier's offsets."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(len(names), round(seconds * rate)))
    values += random.normal(size=values.shape[1]) + 30 * random.normal(size=(len(names), 1))
    return mne.io.RawArray(7e-6 * values, mne.create_info(list(names), rate, types), first_samp)


def placed(raw):
    return raw.set_montage("easycap-M1", on_missing="ignore")


def stretch(raw, start, stop):
    return slice(round(start * raw.info["sfreq"]), round(stop * raw.info["sfreq"]) + 1)


def describe(project, stem, shown=ONCE, onsets=SPACED):
    """Writes a recording's table and pictures. Those named 'test...' are the test set. Returns its path stem."""
    data = project.root / "data/custom"
    for name in set(shown):
        path = data / "pictures" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(list(name.encode())).integers(0, 256, (8, 8, 3), np.uint8)).save(path)
    places = ["trial", *range(len(shown))] if onsets is None else ["onset", *onsets]
    rows = ["image,split", *(f"{name}.png,{'test' if 'test' in name else 'train'}" for name in shown)]
    (data / f"{stem}.csv").write_text("".join(f"{place},{row}\n" for place, row in zip(places, rows, strict=True)))
    return data / stem


def save(project, raw, shown=ONCE, onsets=SPACED, stem="run1"):
    raw.save(f"{describe(project, stem, shown, onsets)}_raw.fif", fmt="double", overwrite=True)


def save_epochs(project, epochs, shown=ONCE, stem="run1"):
    epochs.save(f"{describe(project, stem, shown, None)}-epo.fif", overwrite=True)


def cut(raw, onsets=SPACED, **options):
    samples = np.rint(np.asarray(onsets) * raw.info["sfreq"]).astype(int) + raw.first_samp
    events = np.column_stack([samples, 0 * samples, 0 * samples + 1])
    return mne.Epochs(raw, events, preload=True, **{"tmin": -0.2, "tmax": 1.0} | options)


def assert_equals_mne(artifact, epochs, shown=ONCE, rate=250):
    """`shown` names the picture of each event, whether or not MNE kept its epoch."""
    epochs = epochs.copy().resample(rate)
    times, names = array(artifact, "time"), np.array(shown)[epochs.selection]
    start = np.abs(epochs.times - times[0]).argmin()
    expected = epochs.get_data(array(artifact, "channel").tolist())[:, :, start : start + len(times)]
    images = [
        image[len("pictures/") : -4] for split in ("train", "test") for image in array(artifact, f"{split}_image")
    ]
    assert sorted(images) == sorted(set(names))
    expected = np.stack([expected[names == image].mean(axis=0) for image in images])
    found = np.concatenate([array(artifact, "train_epochs"), array(artifact, "test_epochs")])
    size = expected.std(axis=2).mean(axis=0)[:, None] + 1e-6 * expected.std()  # magnetometers are far smaller
    np.testing.assert_allclose(found / size, expected / size, rtol=0, atol=1e-3)
