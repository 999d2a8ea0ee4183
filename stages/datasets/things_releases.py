"""The five releases of THINGS-EEG2, told apart by what a file holds."""

from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.pickles import StoredArray, read_dictionary
from stages.datasets.things_images import METADATA, ThingsImages, concept_of
from stages.datasets.trials import ContinuousTrials, CutTrials, Split, Trials
from stages.errors import CaiaError

TARGET_CODE = 99999
QUOTA: dict[Split, int] = {"train": 2, "test": 20}  # showings of an image per day, without the extra ones
DROPPED_BASELINE = 50  # NICE, ATM and UBP cut these samples from the data but not from `times`
SIGNAL_KEYS = ("raw_eeg_data", "preprocessed_eeg_data", "eeg")


class RecordingFile:
    """One file, opened as far as its shapes and names."""

    def __init__(self, path: Path, split: Split, day: int) -> None:
        self.path, self.split, self.day = path, split, day
        self._content = read_dictionary(path)
        key = next((key for key in SIGNAL_KEYS if key in self._content), SIGNAL_KEYS[1])
        self._data = self._array(key, "f", 2 if key == "raw_eeg_data" else 4)
        self._channels = self._find_channels()
        if key == "raw_eeg_data":
            self.release = "raw"
            return
        self._times = self._find_times()
        if key == "eeg":
            self.release = "ubp"
        elif self._times[0] > -1e-6:
            self.release = "nice"
        else:
            self.release = "authors-63" if len(self._channels) > 17 else "authors-17"

    def _unexpected(self, problem: str) -> CaiaError:
        return CaiaError(
            f"{self.path} is not a THINGS-EEG2 file that caia knows: {problem}. Check --source, or download it again."
        )

    def _field(self, key: str) -> Any:
        if key not in self._content:
            raise self._unexpected(f"it has no '{key}', only {list(self._content)[:8]}")
        return self._content[key]

    def _array(self, key: str, kinds: str, dimensions: int) -> StoredArray:
        array = self._field(key)
        if not isinstance(array, StoredArray) or array.dtype.kind not in kinds or len(array.shape) != dimensions:
            raise self._unexpected(f"'{key}' is not an array of the usual type with {dimensions} axes")
        if 0 in array.shape:
            raise self._unexpected(f"'{key}' is empty")
        return array

    def _find_channels(self) -> dict[str, int]:
        stored, rows = self._field("ch_names"), self._data.shape[-2]
        names = [str(name) for name in stored[:]] if isinstance(stored, list | tuple | StoredArray) else []
        if len(names) == rows - 1 == 63 and "stim" not in names:
            names.append("stim")
        if len({name.lower() for name in names}) != rows or len(names) != rows:
            raise self._unexpected(f"it has {rows} rows of data but {len(set(names))} different channel names")
        self._event_row = next((row for row, name in enumerate(names) if name.lower() == "stim"), None)
        # The event row spells out the image number, so it must never reach a model.
        return {name: row for row, name in enumerate(names) if row != self._event_row}

    def _find_times(self) -> np.ndarray:
        times, samples = self._array("times", "f", 1)[:].astype(float), self._data.shape[-1]
        if len(times) - samples not in (0, DROPPED_BASELINE) or samples < 2 or not (np.diff(times) > 0).all():
            raise self._unexpected(f"its {len(times)} 'times' do not fit its {samples} samples")
        return times[-samples:]

    def trials(self, pictures: ThingsImages, days: tuple[int, ...]) -> Trials:
        if self.release == "raw":
            return self._continuous(pictures)
        return self._cut(pictures, days)

    def _shared(self, images: np.ndarray) -> dict[str, Any]:
        concepts = np.array([concept_of(image) for image in images.tolist()], str)
        where = {"path": self.path, "release": self.release, "split": self.split}
        return where | {"channels": self._channels, "images": images, "concepts": concepts}

    def _continuous(self, pictures: ThingsImages) -> ContinuousTrials:
        rate = self._field("sfreq")
        if self._event_row is None or not isinstance(rate, int | float) or not 100 <= rate <= 2000:
            raise self._unexpected("it lacks the 'stim' row or a plausible 'sfreq'")
        events = self._data[self._event_row]
        onsets = np.flatnonzero((events != 0) & (events != TARGET_CODE) & (np.diff(events, prepend=0) != 0))
        codes, numbered = events[onsets], pictures.numbered(self.split)
        unknown = codes[~np.isin(codes, np.arange(1, len(numbered) + 1))]
        if len(unknown) or not len(codes):
            found = f"event code {unknown[0]:g}" if len(unknown) else "no image events"
            raise CaiaError(
                f"{self.path} has {found}, but {pictures.root} numbers its {self.split} pictures 1 to "
                f"{len(numbered)}. Pass the pictures of these recordings with --images, with their {METADATA}."
            )
        used, images = pictures.in_use(numbered[codes.astype(int) - 1], self.split)
        return ContinuousTrials(
            **self._shared(images),
            rate=float(rate),
            signal=self._data,
            onsets=onsets[used],
            day=self.day,
            quota=QUOTA[self.split],
        )

    def _per_trial(self, key: str, kinds: str) -> np.ndarray:
        array = self._array(key, kinds, 2)
        if array.shape != self._data.shape[:2]:
            raise self._unexpected(f"'{key}' has shape {array.shape}, but the data have {self._data.shape[:2]} trials")
        return array[...].ravel()

    def _cut(self, pictures: ThingsImages, days: tuple[int, ...]) -> CutTrials:
        rows, repetitions = self._data.shape[:2]
        places = np.indices((rows, repetitions)).reshape(2, -1).T
        if self.release == "ubp":
            paths = self._per_trial("img", "UO").tolist()
            images = np.array(["/".join(str(path).replace("\\", "/").split("/")[-2:]) for path in paths])
        else:
            numbered = pictures.numbered(self.split)
            if len(numbered) != rows:
                raise CaiaError(
                    f"{self.path} has {rows} images, but {pictures.root} has {len(numbered)} {self.split} pictures. "
                    f"Pass the pictures of these recordings with --images, with their {METADATA}."
                )
            images = numbered.repeat(repetitions)
        if days:
            if self.release != "ubp":
                raise CaiaError(f"{self.path} does not say on which day each trial was recorded. Leave out --day.")
            recorded = self._per_trial("session", "fi") + 1
            if absent := [day for day in days if day not in recorded]:
                raise CaiaError(f"{self.path} has no trials of day {absent[0]}. Choose another --day.")
            images, places = images[np.isin(recorded, days)], places[np.isin(recorded, days)]
        used, images = pictures.in_use(images, self.split)
        return CutTrials(
            **self._shared(images),
            rate=round(float((len(self._times) - 1) / (self._times[-1] - self._times[0])), 3),
            epochs=self._data,
            places=places[used],
            times=self._times,
            whitener_saw_test=self.release.startswith("authors"),
        )
