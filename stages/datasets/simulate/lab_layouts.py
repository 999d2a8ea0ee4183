"""Writes the simulated THINGS-EEG2 trials as a lab, BIDS and THINGS-EEG1 would store them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from stages.datasets.simulate.experiment import Recording, Subject
from stages.datasets.simulate.head import RATE, RAW_ORDER
from stages.datasets.things_releases import QUOTA, TARGET_CODE
from stages.datasets.trials import SPLITS, Split, within_quota
from stages.workspace.files import write_json

UNUSED_CODE = 1  # targets and extra showings. Pictures are numbered from 2
EPOCH = {"tmin": -0.2, "tmax": 1.0}
# Each format's table places its trials in another way, so that together they show every way.
FORMATS = {
    "brainvision": (".vhdr", "code"),
    "edf": (".edf", "onset"),
    "bdf": (".bdf", "sample"),
    "eeglab": (".set", "trial"),
    "fif": ("_raw.fif", "code"),
    "epochs": ("-epo.fif", None),
    "numpy": (".npy", "trial"),
}
UNFINISHED_SUBJECT = 6  # as in THINGS-EEG1, it has no validation block and is flagged for exclusion


@dataclass(frozen=True)
class _Run:
    eeg: np.ndarray
    trials: pd.DataFrame  # sample, onset, code, image, split; the last two are empty for an unused trial

    def raw(self) -> mne.io.RawArray:
        raw = mne.io.RawArray(self.eeg, mne.create_info(RAW_ORDER, RATE, "eeg"))
        names = [f"Stimulus/S{code:3d}" for code in self.trials["code"]]
        return raw.set_annotations(mne.Annotations(self.trials["onset"], 0, names))

    def epochs(self) -> mne.Epochs:
        events = np.c_[self.trials["sample"], np.zeros(len(self.trials), int), self.trials["code"]]
        return mne.Epochs(self.raw(), events, baseline=None, metadata=self.trials, preload=True, **EPOCH)


def _run(recording: Recording, images: list[str], split: Split, first_code: int, quota: int) -> _Run:
    shown = np.flatnonzero(recording.codes != TARGET_CODE)
    used = np.isin(np.arange(len(recording.codes)), shown[within_quota(recording.codes[shown], quota)])
    numbers = np.where(used, recording.codes - 1, 0)
    trials = {
        "sample": recording.onsets,
        "onset": recording.onsets / RATE,
        "code": np.where(used, first_code + numbers, UNUSED_CODE),
        "image": np.where(used, np.array(images)[numbers], ""),
        "split": np.where(used, split, ""),
    }
    return _Run(recording.data[:-1], pd.DataFrame(trials))


def _runs(subject: Subject, advance: Callable[[], object]) -> Iterator[tuple[int, Split, _Run]]:
    images = subject.stimuli.images
    for day in range(subject.settings.days):
        for split in SPLITS:
            first_code = UNUSED_CODE + 1 + (len(images["train"]) if split == "test" else 0)
            yield day + 1, split, _run(subject.record(day, split), images[split], split, first_code, QUOTA[split])
        advance()


def _save(run: _Run, path: Path, layout: str) -> None:
    if layout == "fif":
        run.raw().save(path)
    elif layout == "epochs":
        run.epochs().save(path)
    elif layout == "numpy":
        np.save(path, run.epochs().get_data(copy=False).astype(np.float32))
        write_json(path.with_suffix(".json"), {"sfreq": RATE, "tmin": EPOCH["tmin"], "channels": RAW_ORDER})
    else:
        run.raw().export(path)


def write_custom(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    layout, folder = subject.settings.layout, root / subject.name
    ending, placed_by = FORMATS[layout]
    folder.mkdir()
    for day, split, run in _runs(subject, advance):
        stem = f"day{day}_{split}"
        _save(run, folder / (stem + ending), layout)
        if placed_by:
            table = run.trials.assign(trial=range(1, len(run.trials) + 1))[[placed_by, "image", "split"]]
            table.drop_duplicates().sort_values(placed_by).to_csv(folder / f"{stem}.csv", index=False)


def write_bids(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    from mne_bids import BIDSPath, write_raw_bids

    for day, split, run in _runs(subject, advance):
        entities = {"session": f"{day:02d}", "task": "view", "run": SPLITS.index(split) + 1}
        path = BIDSPath(subject=f"{subject.number:02d}", datatype="eeg", root=root, **entities)
        write_raw_bids(run.raw(), path, allow_preload=True, format="BrainVision")
        events = run.trials.assign(duration=0.1, stim_file=run.trials["image"], value=run.trials["code"])
        events = events[["onset", "duration", "value", "sample", "stim_file", "split"]].replace("", "n/a")
        events.to_csv(path.update(suffix="events", extension=".tsv").fpath, sep="\t", index=False)


def _eeg1_events(trials: pd.DataFrame, unit: str) -> pd.DataFrame:
    trials = trials[trials["image"] != ""]
    is_test, names = trials["split"] == "test", trials["image"].str.rpartition("/")
    events = {
        "onset": trials["sample"] if unit == "samples" else trials["sample"] / RATE,
        "duration": 50,
        **({"sample": trials["sample"]} if unit == "seconds" else {}),
        **({"isteststim": is_test.astype(int)} if is_test.any() else {}),
        "object": names[0].where(~is_test, "-1"),
        "stim": "stimuli\\" + names[0] + "\\" + names[2],
        "stimname": names[2],
    }
    return pd.DataFrame(events)


def write_things_eeg1(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    """All days in one recording, with the validation block last."""
    runs = {(split, day): run for day, split, run in _runs(subject, advance)}
    ordered = [run for split in SPLITS for (its_split, _), run in runs.items() if its_split == split]
    spare = _run(subject.record_spare(), subject.stimuli.spare, "train", UNUSED_CODE + 1, 1)
    days = subject.settings.days
    ordered = [*ordered[:days], spare, *(ordered[days:] if subject.number != UNFINISHED_SUBJECT else [])]
    starts = np.cumsum([0, *(run.eeg.shape[1] for run in ordered[:-1])])
    trials = pd.concat(
        run.trials.assign(sample=run.trials["sample"] + at) for run, at in zip(ordered, starts, strict=True)
    )
    whole = _Run(
        np.hstack([run.eeg for run in ordered]), trials.assign(onset=trials["sample"] / RATE, code=UNUSED_CODE)
    )

    stem = root / subject.name / "eeg" / f"{subject.name}_task-rsvp"
    stem.parent.mkdir(parents=True)
    whole.raw().export(f"{stem}_eeg.vhdr")
    _eeg1_events(trials, subject.settings.layout).to_csv(f"{stem}_events.tsv", sep="\t", index=False)
    write_json(Path(f"{stem}_eeg.json"), {"TaskName": "rsvp", "SamplingFrequency": RATE, "EEGChannelCount": 63})
    numbers = np.arange(1, subject.number + 1)
    people = {"participant_id": [f"sub-{n:02d}" for n in numbers], "exclude": 1 * (numbers == UNFINISHED_SUBJECT)}
    pd.DataFrame(people).to_csv(root / "participants.tsv", sep="\t", index=False)
