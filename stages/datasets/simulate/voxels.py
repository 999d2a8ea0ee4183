"""Voxels with linear receptive fields, and NSD's experiment on them."""

from dataclasses import dataclass

import numpy as np

from stages.datasets.simulate.settings import FIELD_SIZE, SimulationSettings

SHOWINGS, TRIALS_AT_ONCE = 3, 512
PREFERRED_OCTAVES = (-1, 3.5)  # 0.5 to 11 cycles a picture, unless the settings say otherwise
NOISE_PERCENT, SHARED_NOISE, NOISE_SOURCES = 1.5, 0.2, 8  # of the signal; of the noise's variance


def _fields(settings: SimulationSettings, random: np.random.Generator) -> np.ndarray:
    """(voxels, down, across): Gabor patches, which are larger for coarser frequencies."""
    ranges = np.array([word.split("-") for word in settings.cycles], float)
    centre, angle, phase = (random.uniform(size=(*count, settings.voxels, 1, 1)) for count in ((2,), (), ()))
    if settings.cycles:
        lows, highs = ranges[random.integers(len(ranges), size=settings.voxels)].T
        cycles = random.uniform(lows, highs, settings.voxels)[:, None, None]
    else:
        cycles = 2 ** random.uniform(*PREFERRED_OCTAVES, angle.shape)
    down, across = (
        axis / FIELD_SIZE - middle for axis, middle in zip(np.ogrid[:FIELD_SIZE, :FIELD_SIZE], centre, strict=True)
    )
    along = down * np.sin(np.pi * angle) + across * np.cos(np.pi * angle)
    fields = np.exp(-0.5 * (down**2 + across**2) * (cycles / 0.4 + 2) ** 2) * np.cos(
        2 * np.pi * (cycles * along + phase)
    )
    if not settings.cycles:
        return fields
    steps = np.fft.fftfreq(FIELD_SIZE, 1 / FIELD_SIZE)
    radius = np.hypot(steps[:, None], steps[: FIELD_SIZE // 2 + 1]).clip(0.5)  # the mean goes with the lowest range
    carried = np.any([(low < radius) & (radius <= high) for low, high in ranges], 0)
    return np.fft.irfft2(np.fft.rfft2(fields) * carried)


def _tuned(pictures: np.ndarray, settings: SimulationSettings, random: np.random.Generator) -> np.ndarray:
    """(pictures, voxels), each voxel standardised. A voxel weighs the colours its own way, mostly as brightness."""
    fields = _fields(settings, random).reshape(settings.voxels, -1).astype(np.float32)
    colours = random.normal(1, 0.7, (3, settings.voxels))
    planes = np.moveaxis(pictures.reshape(len(pictures), -1, 3), -1, 0)
    responses = np.zeros((len(pictures), settings.voxels))
    for plane, weight in zip(planes, colours, strict=True):
        responses += plane.astype(np.float32) @ fields.T * weight
    spread = responses.std(0) + 1e-9
    responses -= responses.mean(0)
    return np.divide(responses, spread, out=responses)


@dataclass(frozen=True)
class Experiment:
    """Slots count from 0 here, and the first ones hold the shared pictures."""

    slots: np.ndarray  # of each trial, the same for all subjects
    images: np.ndarray  # (subjects, slots)
    shared: int

    @classmethod
    def planned(cls, is_test: np.ndarray, settings: SimulationSettings) -> "Experiment":
        """Unlike NSD's subjects, these all see the same training pictures, in different slots."""
        random, shared = np.random.default_rng([settings.seed, 2, 0]), int(is_test.sum())
        slots = np.arange(len(is_test))
        planned = slots.repeat(np.where(slots < shared, settings.test_showings, SHOWINGS))
        order = random.permutation(np.r_[planned, random.choice(slots[shared:], -len(planned) % settings.days)])
        own = [random.permutation(np.flatnonzero(~is_test)) for _ in range(settings.subjects)]
        return cls(order, np.array([np.r_[np.flatnonzero(is_test), images] for images in own]), shared)

    def shown(self, subject: int) -> np.ndarray:
        return self.images[subject - 1, self.slots]

    def betas(self, subject: int, pictures: np.ndarray, settings: SimulationSettings) -> np.ndarray:
        """(trials, voxels) int16, in percent signal change times 300. Noise is drawn without regard to the picture."""
        tuning, noise = (np.random.default_rng([settings.seed, 2, subject, purpose]) for purpose in (0, 1))
        tuned, shown = _tuned(pictures, settings, tuning), self.shown(subject)
        sources, spread = (
            noise.normal(size=(len(shown), NOISE_SOURCES)),
            noise.normal(size=(NOISE_SOURCES, settings.voxels)),
        )
        levels, betas = tuning.normal(1, 0.5, settings.voxels), np.empty((len(shown), settings.voxels), np.int16)
        for start in range(0, len(shown), TRIALS_AT_ONCE):
            part = slice(start, start + TRIALS_AT_ONCE)
            own, common = noise.normal(size=betas[part].shape), sources[part] @ spread
            trials = settings.snr * tuned[shown[part]] + np.sqrt(1 - SHARED_NOISE) * own
            trials += np.sqrt(SHARED_NOISE / NOISE_SOURCES) * common
            betas[part] = np.rint(300 * (levels + NOISE_PERCENT * trials / np.hypot(1, settings.snr)))
        return betas
