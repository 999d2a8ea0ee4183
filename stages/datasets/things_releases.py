"""The five releases of THINGS-EEG2, told apart by what a file holds."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np

from stages.datasets.dictionaries import Dictionary, rate_of
from stages.datasets.stored import read_epochs_of
from stages.datasets.things_images import METADATA, ThingsImages, concept_of
from stages.datasets.trials import Continuous, Cut, Marker, Recording, Split, Trials
from stages.errors import CaiaError

TARGET_CODE = 99999
QUOTA: dict[Split, int] = {"train": 2, "test": 20}  # showings of an image per day, without the extra ones
DROPPED_BASELINE = 50  # NICE, ATM and UBP cut these samples from the data but not from `times`
SIGNAL_KEYS = ("raw_eeg_data", "preprocessed_eeg_data", "eeg")


class RecordingFile(Dictionary):
    """One file, opened as far as its shapes and names."""

    def __init__(self, path: Path, split: Split, day: int) -> None:
        super().__init__(path, "THINGS-EEG2")
        self.split, self.day = split, day
        key = next((key for key in SIGNAL_KEYS if key in self), SIGNAL_KEYS[1])
        self._data = self.array(key, "f", 2 if key == "raw_eeg_data" else 4)
        if key == "eeg" and "ch_names" not in self:
            raise CaiaError(f"{path} has no channel names, like UBP's THINGS-MEG. Try 'caia preprocess things-meg'.")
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

    def _find_channels(self) -> dict[str, int]:
        names, rows = self.names("ch_names"), self._data.shape[-2]
        if len(names) == rows - 1 == 63 and "stim" not in names:
            names.append("stim")
        if len({name.lower() for name in names}) != rows or len(names) != rows:
            raise self.unexpected(f"it has {rows} rows of data but {len(set(names))} different channel names")
        self._event_row = next((row for row, name in enumerate(names) if name.lower() == "stim"), None)
        # The event row spells out the image number, so it must never reach a model.
        return {name: row for row, name in enumerate(names) if row != self._event_row}

    def _find_times(self) -> np.ndarray:
        times, samples = self.array("times", "f", 1)[:].astype(float), self._data.shape[-1]
        if len(times) - samples not in (0, DROPPED_BASELINE) or samples < 2 or not (np.diff(times) > 0).all():
            raise self.unexpected(f"its {len(times)} 'times' do not fit its {samples} samples")
        return times[-samples:]

    @cached_property
    def recording(self) -> Recording:
        if self.release != "raw":
            return Cut(
                path=self.path,
                release=self.release,
                rate=rate_of(self._times),
                channels=self._channels,
                has_units=False,
                read=partial(read_epochs_of, self._data),
                count=self._data.shape[0] * self._data.shape[1],
                markers=self._row_numbers,
                times=self._times,
                published=True,
                whitened_by="training and test" if self.release.startswith("authors") else "training",
            )
        rate = self.field("sfreq")
        if self._event_row is None or not isinstance(rate, int | float) or not 100 <= rate <= 2000:
            raise self.unexpected("it lacks the 'stim' row or a plausible 'sfreq'")
        return Continuous(
            path=self.path,
            release=self.release,
            rate=float(rate),
            channels=self._channels,
            day=self.day,
            markers=lambda: [Marker(int(onset), f"{code:.0f}") for onset, code in zip(*self._events(), strict=True)],
            signal=self._data,
            samples=self._data.shape[1],
        )

    def _row_numbers(self) -> list[Marker]:
        rows, repetitions = self._data.shape[:2]
        return [Marker(place, str(place // repetitions + 1)) for place in range(rows * repetitions)]

    def _events(self) -> tuple[np.ndarray, np.ndarray]:
        events = self._data[self._event_row]
        onsets = np.flatnonzero((events != 0) & (np.diff(events, prepend=0) != 0))
        return onsets, events[onsets]

    def trials(self, pictures: ThingsImages, days: tuple[int, ...]) -> Trials:
        recording, is_raw = self.recording, self.release == "raw"
        places, images = self._marked(pictures) if is_raw else self._stored(pictures, days)
        used, images, left_out = pictures.in_use(images, self.split)
        return Trials(
            recording=recording,
            split=self.split,
            places=places[used],
            images=images,
            concepts=np.array([concept_of(image) for image in images.tolist()], str),
            quota=QUOTA[self.split] if is_raw else None,
            left_out=left_out,
        )

    def _marked(self, pictures: ThingsImages) -> tuple[np.ndarray, np.ndarray]:
        onsets, codes = self._events()
        onsets, codes, numbered = (
            onsets[codes != TARGET_CODE],
            codes[codes != TARGET_CODE],
            pictures.numbered(self.split),
        )
        unknown = codes[~np.isin(codes, np.arange(1, len(numbered) + 1))]
        if len(unknown) or not len(codes):
            found = f"event code {unknown[0]:g}" if len(unknown) else "no image events"
            raise CaiaError(
                f"{self.path} has {found}, but {pictures.root} numbers its {self.split} pictures 1 to "
                f"{len(numbered)}. Pass the pictures of these recordings with --images, with their {METADATA}."
            )
        return onsets, numbered[codes.astype(int) - 1]

    def _per_trial(self, key: str, kinds: str) -> np.ndarray:
        array = self.array(key, kinds, 2)
        if array.shape != self._data.shape[:2]:
            raise self.unexpected(f"'{key}' has shape {array.shape}, but the data have {self._data.shape[:2]} trials")
        return array[...].ravel()

    def _stored(self, pictures: ThingsImages, days: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        rows, repetitions = self._data.shape[:2]
        places = np.arange(rows * repetitions)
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
        if not days:
            return places, images
        if self.release != "ubp":
            raise CaiaError(f"{self.path} does not say on which day each trial was recorded. Leave out --day.")
        recorded = self._per_trial("session", "fi") + 1
        if absent := [day for day in days if day not in recorded]:
            raise CaiaError(f"{self.path} has no trials of day {absent[0]}. Choose another --day.")
        return places[np.isin(recorded, days)], images[np.isin(recorded, days)]
