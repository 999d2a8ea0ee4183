"""Files that real amplifiers and toolboxes wrote give the epochs that MNE gives."""

from pathlib import Path

import mne
import numpy as np
import pytest
from helpers import SHARED, array, manifest, needs_shared
from lab import draw, write


@needs_shared
@pytest.mark.parametrize("placed_by", ["onset", "trial"])
@pytest.mark.parametrize(
    ("name", "code", "count"),
    [
        ("test.vhdr", "Stimulus/S255", 5),
        ("eeglab_data.set", "square", 80),
        ("test.edf", 4100, 6),
        ("test_bdf_stim_channel.bdf", 1, 7),
        ("test_bin_raw.fif", 255, 5),
    ],
)
def test_a_real_recording(empty, name, code, count, placed_by):
    path = SHARED / "formats" / name
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    if isinstance(code, str):
        events = mne.events_from_annotations(raw, {code: 1}, verbose="error")[0]
    else:
        events = mne.pick_events(mne.find_events(raw, shortest_event=1, verbose="error"), code)
    assert len(events) == count
    rate, channels = raw.info["sfreq"], raw.ch_names[2:3] + raw.ch_names[:1]
    trials = [
        {"trial": row + 1, "onset": (sample - raw.first_samp) / rate, "image": f"{row}.png"}
        for row, sample in enumerate(events[:, 0].tolist())
    ]
    draw(empty.root / "pictures", [trial["image"] for trial in trials])
    write(empty.root / "trials.csv", trials, f"{placed_by},image")
    marker = f"--marker {code}" if placed_by == "trial" else ""
    options = f"--table trials.csv --images pictures --whiten none --no-baseline --tmax 0.1 --sfreq {rate:.0f}"
    made = empty.made("preprocess custom --source", path, options, marker, "--channels", *map(Path, channels))

    assert sum(split["found"] for split in manifest(made)["info"]["quality"]["trials"].values()) == count
    if name.endswith(".bdf"):
        events = events[:-1]  # caia cuts a longer epoch than the window, and this one would pass the recording's end
    expected = mne.Epochs(raw, events, None, 0, array(made, "time")[-1], None, channels, preload=True, verbose="error")
    images, epochs = (
        np.concatenate([array(made, f"{s}_{key}") for s in ("train", "test")]) for key in ("image", "epochs")
    )
    rows = np.array([int(image.removesuffix(".png")) for image in images])
    assert sorted(rows) == list(expected.selection)
    np.testing.assert_allclose(epochs[np.argsort(rows)], expected.get_data(channels), rtol=1e-5, atol=1e-10)
