"""A simulated subject, and the THINGS-EEG2 experiment on it, one continuous recording at a time."""

from dataclasses import dataclass

import numpy as np

from stages.datasets.simulate.background import Pieces, fill_background, generated_pieces
from stages.datasets.simulate.cortex import Cortex
from stages.datasets.simulate.head import RAW_ORDER, cap, helmet, unit
from stages.datasets.simulate.settings import SimulationSettings
from stages.datasets.simulate.stimuli import Stimuli
from stages.datasets.things_releases import QUOTA, TARGET_CODE
from stages.datasets.trials import SPLITS, Split

RUN_LENGTH, STEP, PAUSE, MARGIN = 20, 200, 2400, 1500  # pictures; then samples
TARGET_SHARE, OUTLIER_SHARE = 0.005, 0.005
OUTLIER_SIZE = 8
BACKGROUND_VOLTS = 12e-6


@dataclass(frozen=True)
class Recording:
    data: np.ndarray  # (63 channels in volts, then the event row; samples)
    onsets: np.ndarray
    codes: np.ndarray


class Subject:
    def __init__(
        self,
        number: int,
        stimuli: Stimuli,
        drives: np.ndarray,
        recorded: Pieces | None,
        settings: SimulationSettings,
    ) -> None:
        self.number, self.stimuli, self.settings = number, stimuli, settings
        self.name, self.sensors = f"sub-{number:02d}", helmet() if settings.is_meg else cap()
        species = np.random.default_rng([settings.seed, 1, 0])
        self._cortex = Cortex(self.sensors, drives, settings.band, species, self.random(1))
        self._pieces = recorded or generated_pieces(self.sensors, self.random(2))

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 1, self.number, *purpose])

    def add_background(self, signal: np.ndarray, noise: np.random.Generator) -> None:
        fill_background(signal, self._pieces, noise)

    def add_response(self, signal: np.ndarray, onset: int, picture: int) -> None:
        response = self.settings.snr * self._cortex.response(picture)
        signal[:, onset : onset + response.shape[1]] += response

    def _sequence(self, day: int, split: Split, random: np.random.Generator) -> np.ndarray:
        codes = np.arange(1, len(self.stimuli.images[split]) + 1)
        showings = self.settings.test_showings
        if split == "train":  # each pair of days shares out the concepts anew
            concepts = self.random(3, day // 2).permutation(codes.reshape(-1, self.stimuli.exemplars))
            codes, showings = np.array_split(concepts, 2)[day % 2].ravel(), QUOTA[split]
        planned = codes.repeat(showings)
        targets = np.full(int(np.ceil(TARGET_SHARE * len(planned))), TARGET_CODE)
        # Extra showings fill the last run, as in the real order. Readers drop them only beyond the quota.
        extra = random.choice(codes, -(len(planned) + len(targets)) % RUN_LENGTH if showings == QUOTA[split] else 0)
        return random.permutation(np.r_[planned, targets, extra])

    def record(self, day: int, split: Split) -> Recording:
        """`day` counts from 0. Noise is drawn without regard to what is shown."""
        order, noise = (self.random(purpose, day, SPLITS.index(split)) for purpose in (4, 5))
        first = 0 if split == "train" else len(self.stimuli.images["train"])
        return self._record(self._sequence(day, split, order), self.stimuli.evoking()[first:], day, noise)

    def record_spare(self) -> Recording:
        """One showing of each training picture of a test concept."""
        count = len(self.stimuli.spare)
        return self._record(1 + self.random(7).permutation(count), self.stimuli.evoking()[-count:], 0, self.random(8))

    def _record(self, codes: np.ndarray, evoking: np.ndarray, day: int, noise: np.random.Generator) -> Recording:
        trial = np.arange(len(codes))
        onsets = MARGIN + trial * STEP + trial // RUN_LENGTH * PAUSE
        data = np.zeros((len(RAW_ORDER) + 1, onsets[-1] + MARGIN))
        data[-1, onsets] = codes
        eeg = data[:-1]
        self.add_background(eeg, noise)
        for onset, code in zip(onsets, codes, strict=True):
            if code != TARGET_CODE:
                self.add_response(eeg, onset, evoking[code - 1])
        for onset in noise.choice(onsets, int(np.ceil(OUTLIER_SHARE * len(onsets)))):
            movement = self.sensors.maps(0.8 * unit(noise.normal(size=3)), noise.normal(size=3))
            eeg[:, onset : onset + STEP] += np.outer(OUTLIER_SIZE * movement / np.abs(movement).max(), np.hanning(STEP))

        fitting = self.random(6, day)  # the cap sits a little differently each day
        eeg += fitting.normal(0, 10, (len(eeg), 1))
        eeg *= BACKGROUND_VOLTS * fitting.lognormal(0, 0.05, (len(eeg), 1))
        return Recording(data, onsets, codes)
