"""A small lab whose recordings spell out, in microvolts, the number of the picture on the screen."""

import csv
from collections import Counter
from pathlib import Path

import mne
import numpy as np
from helpers import array
from PIL import Image

CONCEPTS = "ant bee café dog eel fig gnu hat ink jar key log".split()  # noqa: SIM905
PICTURES = [f"{concept}/{concept}_{number}.png" for concept in CONCEPTS for number in (1, 2)]
CHANNELS = ["O1", "Oz", "O2"]  # 1, 2 and 3 times the picture's number
RATE = 250
PREPROCESS = "preprocess custom --channels O1 Oz O2 --whiten none"


def draw(folder, names=PICTURES):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (number, 0, 0)).save(folder / name)


def log(seed=0, showings=2, pictures=PICTURES):
    """All that is known of each trial. A picture's event code is its number."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.repeat(np.arange(len(pictures)) + 1, showings)).tolist()
    samples = np.cumsum(random.integers(200, 300, len(codes))).tolist()
    return [
        {"trial": row + 1, "sample": sample, "onset": sample / RATE, "ms": sample * 4, "code": code}
        | {"image": pictures[code - 1]}
        for row, (code, sample) in enumerate(zip(codes, samples, strict=True))
    ]


def raw(trials, channels=CHANNELS):
    signal = np.zeros((len(channels), trials[-1]["sample"] + 300))
    gains = np.array([[CHANNELS.index(name.title()) + 1] for name in channels])
    for trial in trials:
        signal[:, trial["sample"] + 10 : trial["sample"] + 40] = 1e-6 * gains * trial["code"]
    recording = mne.io.RawArray(signal, mne.create_info(channels, RATE, "eeg"), verbose="error")
    onsets, codes = ([trial[key] for trial in trials] for key in ("onset", "code"))
    return recording.set_annotations(mne.Annotations(onsets, 0, list(map(str, codes))))


def epochs(trials, **options):
    events = np.array([[trial["sample"], 0, trial["code"]] for trial in trials])
    return mne.Epochs(raw(trials), events, tmin=-0.2, tmax=0.3, preload=True, verbose="error", **options)


def save(recording, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    recording.save(path, verbose="error")


def write(path, trials, columns):
    """Columns are 'key' or 'key=Header', with commas between."""
    pairs = [column.split("=") for column in columns.split(",")]
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ([trial.get(pair[0], "") for pair in pairs] for trial in trials)
        csv.writer(file, lineterminator="\n").writerows([[pair[-1] for pair in pairs], *rows])


def record(path, trials, columns=None):
    """A recording, and if columns are given a table of the same name."""
    save(raw(trials), path.with_name(f"{path.name}_raw.fif"))
    if columns:
        write(path.with_name(f"{path.name}.csv"), trials, columns)


def opened(project, pictures=PICTURES):
    project.data = project.root / "data/custom"
    draw(project.data / "pictures", pictures)
    return project


def showings(artifact, pictures=PICTURES):
    """How often each picture's number was seen, having checked that every epoch spells its own."""
    counts = {}
    for split in ("train", "test"):
        columns = (array(artifact, f"{split}_{name}") for name in ("image", "epochs", "repetitions"))
        for image, epoch, repetitions in zip(*columns, strict=True):
            number = pictures.index(image.removeprefix("pictures/")) + 1
            pulse = np.isin(np.arange(epoch.shape[1]), range(10, 40))
            np.testing.assert_allclose(epoch * 1e6, number * np.outer([1, 2, 3], pulse), atol=1e-3, err_msg=image)
            counts[number] = repetitions
    return counts


def counts(*logs):
    return dict(Counter(trial["code"] for trials in logs for trial in trials))


def subjects(project, *options):
    """The epochs artifact of each."""
    made = project.json(PREPROCESS, *options)["artifacts"]
    return {each["subject"]: Path(each["path"]) for each in made if each["stage"] == "epochs"}
