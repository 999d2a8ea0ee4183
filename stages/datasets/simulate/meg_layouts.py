"""Runs the THINGS-MEG experiment on a simulated subject, and writes it as each release stores it."""

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from stages.datasets.simulate.experiment import Subject
from stages.datasets.simulate.stimuli import SPLIT_FOLDERS, Stimuli
from stages.datasets.things_meg import RATE, SAMPLES
from stages.datasets.trials import SPLITS

ONSET, LENGTH = 20, 281  # samples of an epoch
RECORDED_RATE, STEP = 1200, 1800  # of the events' samples
CATCH_CODE, CATCH_SHARE = 999999, 0.097
TRIALS_AT_ONCE = 225
LARGEST_FIF = 2**31


def _pictures(stimuli: Stimuli) -> pd.DataFrame:
    """Each with its THINGS numbers, its kind of trial, and the picture whose response it evokes."""
    train, test, spare = stimuli.images["train"], stimuli.images["test"], stimuli.spare
    pictures = pd.DataFrame({"image": [*train, *test, *spare], "evokes": stimuli.evoking()})
    pictures["trial_type"] = ["exp"] * len(train) + ["test"] * len(test) + ["exp"] * len(spare)
    pictures[["concept", "slash", "file"]] = pictures["image"].str.rpartition("/")
    pictures["things_category_nr"] = pictures["concept"].rank(method="dense")
    pictures["things_image_nr"] = pictures["image"].rank()
    is_test = pictures["trial_type"] == "test"
    pictures["image_path"] = ("images_test_meg/" + pictures["file"]).where(is_test, "images_meg/" + pictures["image"])
    return pictures


def _schedule(subject: Subject) -> pd.DataFrame:
    """A row for each trial. Each day shows one picture of every concept, and every test picture."""
    pictures, settings, days = _pictures(subject.stimuli), subject.settings, []
    once, repeated = (pictures[pictures["trial_type"] == kind] for kind in ("exp", "test"))
    day_of = once.groupby("concept").cumcount() % settings.days
    for day in range(settings.days):
        shown = pd.concat([once[day_of == day], *[repeated] * settings.test_showings])
        catches = [f"images_catch_meg/catch{number:03d}.jpg" for number in range(round(CATCH_SHARE * len(shown)) or 1)]
        shown = pd.concat([shown, pd.DataFrame({"trial_type": "catch", "image_path": catches})])
        days.append(shown.sample(frac=1, random_state=subject.random(4, day)).assign(session_nr=day + 1))
    return pd.concat(days, ignore_index=True)


def _record(subject: Subject, trials: pd.DataFrame, advance: Callable[[], object]) -> Iterator[tuple[int, np.ndarray]]:
    """Each trial's number and its epoch, z-scored against its own baseline."""
    for day, of_day in trials.groupby("session_nr"):
        noise = subject.random(5, int(day))
        for start in range(0, len(of_day), TRIALS_AT_ONCE):
            evoking = of_day["evokes"].iloc[start : start + TRIALS_AT_ONCE]
            signal = np.zeros((len(subject.sensors.names), len(evoking) * LENGTH), np.float32)
            subject.add_background(signal, noise)
            for (number, picture), epoch in zip(evoking.items(), np.hsplit(signal, len(evoking)), strict=True):
                if not np.isnan(picture):
                    subject.add_response(epoch, ONSET, int(picture))
                baseline = epoch[:, : ONSET + 1]
                yield number, (epoch - baseline.mean(1, keepdims=True)) / baseline.std(1, keepdims=True)
        advance()


def _metadata(root: Path, subject: Subject, trials: pd.DataFrame) -> pd.DataFrame:
    metadata = trials[["trial_type", "things_category_nr", "things_image_nr", "image_path", "session_nr"]]
    (root / "sourcedata").mkdir(exist_ok=True)
    metadata.to_csv(root / f"sourcedata/sample_attributes_P{subject.number}.csv", index=False)
    return metadata


def _write_fif(root: Path, subject: Subject, trials: pd.DataFrame, advance: Callable[[], object]) -> None:
    folder, names = root / "derivatives/preprocessed", subject.sensors.names
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / "scratch"  # MNE saves from float64, which is 16.5 GB at full size
    data = np.memmap(scratch, np.float64, "w+", shape=(len(trials), len(names), LENGTH))
    for number, epoch in _record(subject, trials, advance):
        data[number] = epoch
    codes = trials["things_image_nr"].fillna(CATCH_CODE).to_numpy(int)
    epochs = mne.EpochsArray(
        data,
        mne.create_info(names, RATE, "mag"),
        np.c_[STEP * (1 + np.arange(len(codes))), 0 * codes, codes],
        tmin=-ONSET / RATE,
        metadata=_metadata(root, subject, trials),
        raw_sfreq=RECORDED_RATE,
    )
    in_four_parts = min(LARGEST_FIF, max(data.nbytes // 6, 2 << 20))
    epochs.save(folder / f"preprocessed_P{subject.number}-epo.fif", split_size=in_four_parts)
    del epochs, data
    scratch.unlink()


def write_things_meg(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    trials, is_ubp = _schedule(subject), subject.settings.layout == "ubp"
    if subject.settings.layout == "authors":
        return _write_fif(root, subject, trials, advance)
    ascending = trials.sort_values("things_image_nr", kind="stable")
    test = ascending[ascending["trial_type"] == "test"]
    rows = {
        "train": ascending[(ascending["trial_type"] == "exp") & ~ascending["concept"].isin(test["concept"])],
        "test": test,
    }
    trial_shape, dtype = (len(subject.sensors.names), SAMPLES), "f2" if is_ubp else "f8"
    arrays = {split: np.zeros((len(rows[split]), *trial_shape), dtype) for split in SPLITS}
    slots = {number: slot for split in SPLITS for number, slot in zip(rows[split].index, arrays[split], strict=True)}
    for number, epoch in _record(subject, trials, advance):
        if number in slots:
            slots[number][:] = epoch[:, ONSET : ONSET + SAMPLES]

    folder = root / ("Preprocessed_data" if is_ubp else "preprocessed") / subject.name
    folder.mkdir(parents=True)
    for split in SPLITS:
        images = list(dict.fromkeys(rows[split]["image"]))
        data = arrays[split].reshape(len(images), -1, *trial_shape)
        if is_ubp:
            import torch

            paths = [f"{SPLIT_FOLDERS[split]}/{subject.stimuli.numbered(image)}" for image in images]
            torch.save({"eeg": data, "img": paths}, folder / f"{split}.pt", pickle_protocol=5)
            continue
        by_concept = data.reshape(rows[split]["concept"].nunique(), -1, *data.shape[1:])
        content = {"meg_data": by_concept, "ch_names": subject.sensors.names, "times": np.arange(SAMPLES) / RATE}
        with (folder / f"preprocessed_meg_{'training' if split == 'train' else 'zs_test'}.pkl").open("wb") as file:
            pickle.dump(content, file, protocol=4)
    if not is_ubp:
        _metadata(root, subject, trials)
