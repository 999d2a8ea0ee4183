"""Writes a simulated subject as each release of THINGS-EEG2 stores it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.simulate.experiment import Recording, Subject
from stages.datasets.simulate.head import POSTERIOR_ROWS, RATE, RAW_ORDER
from stages.datasets.things_releases import DROPPED_BASELINE, QUOTA, TARGET_CODE
from stages.datasets.trials import SPLITS, Split, within_quota
from stages.dsp.epoching import epocher, nearby, stretches
from stages.dsp.whitening import shrunk_covariances, whitener

ORDER63 = """
    Fp1 Fp2 AF7 AF3 AFz AF4 AF8 F7 F5 F3 F1 F2 F4 F6 F8 FT9 FT7 FC5 FC3 FC1 FCz FC2 FC4 FC6 FT8 FT10 T7 C5 C3 C1 Cz
    C2 C4 C6 T8 TP9 TP7 CP5 CP3 CP1 CPz CP2 CP4 CP6 TP8 TP10 P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2
""".split()  # noqa: SIM905
LONG_NAMES: dict[Split, str] = {"train": "training", "test": "test"}


@dataclass(frozen=True)
class CutLayout:
    folder: str
    channels: list[str]
    by_authors: bool  # 100 Hz with the baseline kept, and test trials in the whitener
    dtype: str = "f8"


CUT_LAYOUTS = {
    "authors-17": CutLayout("preprocessed_data/sub-{:02d}", [RAW_ORDER[row] for row in POSTERIOR_ROWS], True),
    "authors-63": CutLayout("preprocessed_data/sub-{:02d}__63_channels", [*RAW_ORDER, "stim"], True),
    "nice": CutLayout("Preprocessed_data_250Hz/sub-{:02d}", ORDER63, False),
    "ubp": CutLayout("Preprocessed_data_250Hz_whiten/sub-{:02d}", ORDER63, False, "f2"),
}


def _write_raw(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    for day in range(subject.settings.days):
        folder = root / f"raw_data/{subject.name}/ses-{day + 1:02d}"
        folder.mkdir(parents=True)
        for split in SPLITS:
            content = {
                "raw_eeg_data": subject.record(day, split).data,
                "ch_names": [*RAW_ORDER, "stim"],
                "ch_types": ["eeg"] * len(RAW_ORDER) + ["stim"],
                "sfreq": RATE,
                "highpass": 0.01,
                "lowpass": 100,
            }
            np.save(folder / f"raw_eeg_{LONG_NAMES[split]}.npy", np.array(content))
        advance()


class _CutSubject:
    """The whitened (image, repetition, channel, time) arrays that the publishers' scripts make."""

    def __init__(self, subject: Subject, layout: CutLayout) -> None:
        self.subject, self.layout = subject, layout
        whole = epocher(RATE, 100, -0.2, 0.8) if layout.by_authors else epocher(RATE, 250, -0.2, 1.0)
        self.times = whole.times
        self.epocher = whole.keeping(np.arange(0 if layout.by_authors else DROPPED_BASELINE, len(whole.times)))
        self.rows = np.array([RAW_ORDER.index(name) for name in layout.channels if name != "stim"])
        days = subject.settings.days
        repetitions = {"train": days // 2 * QUOTA["train"], "test": days * subject.settings.test_showings}
        shapes = {split: (len(subject.stimuli.images[split]), repetitions[split]) for split in SPLITS}
        trial = (len(layout.channels), len(self.epocher.times))
        self.epochs = {split: np.zeros(shape + trial, layout.dtype) for split, shape in shapes.items()}
        self.days = {split: np.full(shape, -1.0) for split, shape in shapes.items()}

    def _cut(self, recording: Recording, split: Split) -> tuple[np.ndarray, np.ndarray]:
        shown = np.flatnonzero(recording.codes != TARGET_CODE)
        kept = shown[within_quota(recording.codes[shown], QUOTA[split])]
        onsets = recording.onsets[kept]
        starts, length, blocks = onsets + self.epocher.first, len(self.epocher.matrix), []
        for near in (starts[block] for block in nearby(onsets)):
            span = recording.data[self.rows, near[0] : near[-1] + length]
            blocks.append(self.epocher.apply(stretches(span, near - near[0], length, centre=True)))
        return np.concatenate(blocks), recording.codes[kept]

    def add_day(self, day: int) -> None:
        cut = {split: self._cut(self.subject.record(day, split), split) for split in SPLITS}
        covariances = [
            sum(shrunk_covariances(part).sum(0, dtype=float) for part in np.array_split(epochs, 64)) / len(epochs)
            for epochs, _ in (cut[split] for split in SPLITS[: 2 if self.layout.by_authors else 1])
        ]
        matrix = whitener(np.mean(covariances, axis=0)).astype(np.float32)
        for split, (epochs, codes) in cut.items():
            for epoch, code in zip(epochs, codes, strict=True):
                repetition = np.argmax(self.days[split][code - 1] < 0)
                self.days[split][code - 1, repetition] = day
                self.epochs[split][code - 1, repetition, : len(self.rows)] = matrix @ epoch
                self.epochs[split][code - 1, repetition, len(self.rows) :, 20] = code  # the stim row, if any


def _ubp_labels(subject: Subject, split: Split, repetitions: int) -> dict[str, np.ndarray]:
    images = subject.stimuli.images[split]
    columns: dict[str, list[Any]] = {
        "img": [f"{split}_images/{image}" for image in images],
        "label": [int(image[:5]) - 1 for image in images],
        "text": [image.split("/")[1].rpartition("_")[0] for image in images],
    }
    return {name: np.array(values)[:, None].repeat(repetitions, 1) for name, values in columns.items()}


def write_things_eeg(root: Path, subject: Subject, advance: Callable[[], object]) -> None:
    name = subject.settings.layout
    if name == "raw":
        return _write_raw(root, subject, advance)
    layout = CUT_LAYOUTS[name]
    cut = _CutSubject(subject, layout)
    for day in range(subject.settings.days):
        cut.add_day(day)
        advance()
    folder = root / layout.folder.format(subject.number)
    folder.mkdir(parents=True)
    for split in reversed(SPLITS):
        epochs, shared = cut.epochs.pop(split), {"ch_names": layout.channels, "times": cut.times}
        if name == "ubp":
            import torch

            labels = _ubp_labels(subject, split, epochs.shape[1]) | {"session": cut.days[split]}
            torch.save({"eeg": epochs, **labels, **shared}, folder / f"{split}.pt", pickle_protocol=5)
            continue
        content = {"preprocessed_eeg_data": epochs, **shared}
        with (folder / f"preprocessed_eeg_{LONG_NAMES[split]}.npy").open("wb") as file:
            if layout.by_authors:
                np.save(file, np.array(content))
            else:
                pickle.dump(content, file, protocol=4)
