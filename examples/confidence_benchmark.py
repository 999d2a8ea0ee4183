"""An exported model's confidence beside how often it is right, from 1 to 80 repetitions.

python examples/confidence_benchmark.py SHARED FOLDER

The real set is the single trials of SHARED/data/neurons/v4/raw_210325.npy. Training gets only four trials of each
picture, as in THINGS-EEG2, so the confidence for more is modelled. The simulated subject reaches 80.
"""

import importlib
import sys
import zipfile
from pathlib import Path

import numpy as np
from harness import caia
from neuron_benchmark import save
from tabulate import tabulate

from stages.datasets.events import recording_of
from stages.datasets.settings import SourceSettings
from stages.portable import Decoder
from stages.portable.events import Event, trials_at

TRAINING_TRIALS, TEST_PICTURES, DRAWS = 4, 100, 20


def rows(name, decoder, trials, counts):
    """`trials` has each gallery picture's finished single trials."""
    random = np.random.default_rng(0)
    for count in counts:
        found = []
        for picture, own in zip(decoder.pictures, trials, strict=True):
            for _ in range(DRAWS * (len(own) >= count)):
                mean = own[random.permutation(len(own))[:count]].mean(0)
                (best,) = decoder.ranker.rank(Event(0, "", None), mean, count, 1).top
                found.append((best.confidence, best.picture == picture))
        said, right = 100 * np.mean(found, axis=0)
        yield {"data": name, "repetitions": count, "confidence %": said, "right %": right, "ratio": said / right}


def real(folder, shared):
    source = shared / "data/neurons/v4"
    responses = np.load(source / "raw_210325.npy").transpose(1, 2, 0).astype(np.float32)
    with zipfile.ZipFile(source / "images_210325.zip") as archive:
        files = [archive.read(name) for name in sorted(archive.namelist()) if name.endswith(".jpg")]
    trials = [own[np.isfinite(own).all(1)] for own in responses]
    test = np.sort(np.random.default_rng(0).permutation(len(trials))[:TEST_PICTURES])
    shown = np.arange(len(trials)).repeat(TRAINING_TRIALS)
    kept = np.concatenate([own[:TRAINING_TRIALS] for own in trials])
    save(folder / "study", importlib.import_module("neurons").pixels(files), kept, shown.tolist(), np.isin(shown, test))
    (folder / "gallery").mkdir()
    for name in (f"{number:04}.png" for number in test):
        (folder / "gallery" / name).write_bytes((folder / "study/pictures" / name).read_bytes())
    for words in ("preprocess custom --source study", "train", "export-model"):
        caia(folder, *words.split())
    decoder = Decoder(folder / "caia-model", folder / "gallery", folder / "caia-workspace")
    return rows("real V4, 100 pictures", decoder, [trials[number][:, :, None] for number in test], (1, 2, 4, 6, 8))


def simulated(folder):
    folder.mkdir()
    for words in ("simulate things-eeg data/things-eeg --subjects 1", "train", "export-model"):
        caia(folder, *words.split())
    decoder = Decoder(folder / "caia-model", folder / "data/things-eeg/images/test_images", folder / "caia-workspace")
    trials = {number: [] for number in range(1, len(decoder.pictures) + 1)}
    for file in sorted(folder.glob("data/**/raw_eeg_test.npy")):
        recording = recording_of(file, SourceSettings())
        places, codes = zip(*recording.markers(), strict=True)
        for code, trial in zip(codes, trials_at(recording, decoder.chain(recording), places), strict=True):
            if int(code) in trials and isinstance(trial, np.ndarray):
                trials[int(code)].append(trial)
    return rows("simulated EEG, 50 pictures", decoder, list(map(np.stack, trials.values())), (1, 2, 4, 8, 20, 40, 80))


if __name__ == "__main__":
    shared, home = (Path(argument).resolve() for argument in sys.argv[1:3])
    sys.path.append(str(shared / "trials"))
    table = [*real(home / "real", shared), *simulated(home / "simulated")]
    print(tabulate(table, headers="keys", tablefmt="github", floatfmt=".2f"))
