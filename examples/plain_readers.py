"""The scripts that a lab would write without caia, for the layouts that the simulator writes.

python examples/plain_readers.py DATASET LAYOUT FOLDER all|none OUT.npz
"""

import pickle
import sys
from collections import defaultdict
from pathlib import Path

import mne
import numpy as np
import pandas as pd

POSTERIOR = "P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2".split()  # noqa: SIM905
SENSORS = [f"M{side}O{number}-1609" for side in "LR" for number in (12, 21, 22, 23, 31, 32)]
SENSORS += [f"{name}-1609" for name in ("MZO01", "MZO02", "MZP01", "MLP51", "MRP51")]


def shrunk_covariance(trial):
    from sklearn.covariance import ledoit_wolf

    spread = trial.std(axis=1)
    return ledoit_wolf(trial.T / spread)[0] * np.outer(spread, spread)


def cut(raw, samples, trials, picks):
    events = np.c_[samples, np.zeros((len(samples), 2), int)]
    return mne.Epochs(raw, events, tmin=-0.2, tmax=1, picks=picks, metadata=trials, preload=True)


def custom(folder, layout, picks):
    """Each recording's day and epochs, whose metadata give image and split."""
    ending = {"brainvision": "vhdr", "eeglab": "set", "epochs": "fif", "numpy": "npy"}.get(layout, layout)
    for path in sorted(folder.glob(f"sub-01/*.{ending}")):
        day, table = path.name.partition("_")[0], path.with_name(f"{path.stem.removesuffix('_raw')}.csv")
        if layout == "epochs":
            yield day, mne.read_epochs(path).pick(picks)["image != ''"].apply_baseline()
            continue
        trials = pd.read_csv(table)
        if layout == "numpy":
            info = mne.create_info(pd.read_json(path.with_suffix(".json"))["channels"].tolist(), 1000, "eeg")
            epochs = mne.EpochsArray(np.load(path), info, tmin=-0.2, metadata=trials)
            yield day, epochs.pick(picks)[trials["image"].notna().to_numpy()].apply_baseline()
            continue
        raw = mne.io.read_raw(path, preload=True)
        raw.annotations.delete(np.flatnonzero(raw.annotations.description == "BAD_ACQ_SKIP"))  # EDF's padding
        if "code" in trials:
            codes = [int(text.rpartition("S")[2]) for text in raw.annotations.description]
            trials = pd.DataFrame({"code": codes}).merge(trials, how="left")
        shown = trials["image"].notna().to_numpy()
        yield day, cut(raw, np.rint(raw.annotations.onset[shown] * 1000).astype(int), trials[shown], picks)


def bids(folder, _, picks):
    import mne_bids

    for path in mne_bids.find_matching_paths(folder, suffixes="eeg", extensions=".vhdr"):
        trials = pd.read_csv(path.find_matching_sidecar("events", ".tsv"), sep="\t").dropna()
        raw = mne_bids.read_raw_bids(path).load_data()
        yield path.session, cut(raw, trials["sample"], trials.assign(image=trials["stim_file"]), picks)


def things_eeg1(folder, _, picks):
    trials = pd.read_csv(next(folder.glob("sub-01/eeg/*events.tsv")), sep="\t")
    concept, is_test = trials["stimname"].str.rpartition("_")[0], trials["isteststim"] == 1
    trials = trials.assign(image=trials["stimname"], split=np.where(is_test, "test", "train"))
    trials = trials[is_test | ~concept.isin(concept[is_test])]
    yield 1, cut(mne.io.read_raw(next(folder.glob("sub-01/eeg/*.vhdr")), preload=True), trials["sample"], trials, picks)


def eeg(reader, folder, layout, whiten):

    days, kept = defaultdict(list), {"train": defaultdict(list), "test": defaultdict(list)}
    for day, epochs in reader(folder, layout, "eeg" if whiten == "all" else POSTERIOR):
        epochs.resample(250)
        data, rows = epochs.get_data(copy=False)[:, :, 50:], [epochs.ch_names.index(name) for name in POSTERIOR]
        days[day] += zip(epochs.metadata["split"], epochs.metadata["image"], data, strict=True)
    for trials in days.values():
        matrix, by_image = np.eye(data.shape[1]), defaultdict(list)
        if whiten == "all":
            for split, image, trial in trials:
                if split == "train":
                    by_image[image].append(shrunk_covariance(trial))
            values, vectors = np.linalg.eigh(np.mean([np.mean(each, 0) for each in by_image.values()], 0))
            matrix = vectors / np.sqrt(values) @ vectors.T
        for split, image, trial in trials:
            kept[split][image].append(matrix[rows] @ trial[:, :63])
    return {split: [np.mean(kept[split][image], 0) for image in sorted(kept[split])] for split in kept}


def meg(folder, layout):
    if layout == "authors":
        epochs = mne.read_epochs(next(folder.rglob("*-epo.fif"))).pick(SENSORS).crop(0, 0.25)
        trials, data = epochs.metadata, epochs.get_data(copy=False)
        test = trials[trials["trial_type"] == "test"]
        train = trials[(trials["trial_type"] == "exp") & ~trials["things_category_nr"].isin(test["things_category_nr"])]
        groups = {"train": train.groupby("things_image_nr"), "test": test.groupby("things_image_nr")}
        return {split: [data[rows].mean(0) for rows in groups[split].groups.values()] for split in groups}
    names = sorted(set(mne.channels.read_layout("CTF275").names) - {"MLF25", "MRF43", "MRO11", "MRO13"})
    rows, averages = [names.index(name[:5]) for name in SENSORS], {}
    for split in ("train", "test"):
        path = next(folder.glob(f"*/sub-01/*{split}*"))
        if layout == "ubp":
            import torch

            data = torch.load(path, weights_only=False)["eeg"]
        else:
            with path.open("rb") as file:
                data = pickle.load(file)["meg_data"]
        averages[split] = data[..., rows, :51].mean(-3, dtype=np.float32).reshape(-1, len(rows), 51)
    return averages


if __name__ == "__main__":
    mne.set_log_level("error")
    dataset, layout, folder, whiten, out = sys.argv[1:]
    reader = {"custom": custom, "bids": bids, "things-eeg1": things_eeg1}.get(dataset)
    np.savez(out, **(eeg(reader, Path(folder), layout, whiten) if reader else meg(Path(folder), layout)))
