"""What the sensors record whatever is shown: generated noise, or pieces of a real recording."""

from collections.abc import Callable
from pathlib import Path

import mne
import numpy as np
from scipy import fft

from stages.datasets.simulate.head import RATE, RAW_ORDER, Sensors, cap, electrodes, unit
from stages.errors import CaiaError

PIECE = 1 << 14  # samples generated at a time
FADE = 256
REAL_PIECE = 4096
LONGEST_REAL_SECONDS = 1200

Pieces = Callable[[np.random.Generator], np.ndarray]  # gives (channels, samples), with a posterior RMS near 1


def generated_pieces(sensors: Sensors, person: np.random.Generator) -> Pieces:
    """1/f activity from all over the brain, posterior alpha, and each sensor's own noise."""
    frequencies = np.fft.rfftfreq(PIECE, 1 / sensors.rate)
    frequencies = frequencies[frequencies <= sensors.highest_hz]
    everywhere = sensors.maps(0.65 * unit(person.normal(size=(300, 3))), unit(person.normal(size=(300, 3))))
    occipital = sensors.maps(person.normal([0, -0.5, 0.25], 0.08, (4, 3)), unit(person.normal(size=(4, 3))))
    same_covariance = np.linalg.qr(everywhere).R.T  # from fewer sources
    pink = np.maximum(frequencies, 0.5) ** -0.5
    kinds = [  # (channels, sources), amplitude spectrum, share of the power
        (same_covariance * np.sign(same_covariance.diagonal()), pink, 0.7),
        (occipital.T, np.exp(-0.5 * ((frequencies - person.uniform(9, 11)) / 0.8) ** 2), 0.25),
        (np.eye(len(sensors.names)), pink + 0.1, 0.05),
    ]

    def piece(random: np.random.Generator) -> np.ndarray:
        spectrum = np.zeros((len(sensors.names), 2 * len(frequencies)), np.float32)  # real and imaginary parts
        for mixing, amplitude, share in kinds:
            sources = random.standard_normal((mixing.shape[1], spectrum.shape[1]), np.float32)
            gain = (
                PIECE / 2 * np.sqrt(share / mixing.shape[1]) / sensors.posterior_rms(mixing) / np.linalg.norm(amplitude)
            )
            spectrum += (gain * mixing).astype(np.float32) @ sources * amplitude.repeat(2).astype(np.float32)
        return fft.irfft(spectrum.view(np.complex64), PIECE)

    return piece


def _read_recording(path: Path) -> tuple[np.ndarray, list[str]]:
    try:
        raw = mne.io.read_raw(path, verbose="error").pick("eeg")
        raw.crop(tmax=min(raw.times[-1], LONGEST_REAL_SECONDS)).load_data(verbose="error")
    except Exception as error:  # MNE's readers raise whatever their parsers do
        reason = str(error).strip().partition("\n")[0]
        raise CaiaError(
            f"Cannot read EEG from {path}: {reason} Give --background a recording that MNE opens."
        ) from None
    if raw.times[-1] < 1 or not np.isfinite(raw.get_data()).all() or not raw.get_data().std(1).any():
        raise CaiaError(f"{path} is flat, shorter than a second, or has NaNs. Give --background another recording.")
    raw.filter(0.5, None, method="iir", verbose="error").resample(RATE, verbose="error")
    return raw.get_data().astype(np.float32), [name.lower() for name in raw.ch_names]


def recorded_pieces(path: Path) -> Pieces:
    """Pieces from random times. Each electrode takes the nearest recorded one.

    Electrodes that share one take it from different times. Interpolating instead would leave
    directions free of noise, and whitening would find them.
    """
    signal, names = _read_recording(path)
    placed = [row for row, name in enumerate(names) if name in electrodes()]
    if placed:
        closeness = cap().positions @ np.array([electrodes()[names[row]] for row in placed]).T
        rows, order = np.array(placed)[closeness.argmax(1)], np.argsort(-closeness.max(1), kind="stable")
    else:
        order = np.arange(len(RAW_ORDER))
        rows = order % len(names)
    turn = np.empty(len(rows), int)
    turn[order] = [np.sum(rows[order[:position]] == rows[channel]) for position, channel in enumerate(order)]
    signal /= cap().posterior_rms(signal.std(1)[rows])
    length = min(REAL_PIECE, signal.shape[1] // 2 + FADE)

    def piece(random: np.random.Generator) -> np.ndarray:
        starts = random.integers(0, signal.shape[1] - length, turn.max() + 1)[turn]
        return np.array([signal[row, start : start + length] for row, start in zip(rows, starts, strict=True)])

    return piece


def fill_background(signal: np.ndarray, pieces: Pieces, random: np.random.Generator) -> None:
    """Add pieces end to end, cross-faded at constant power."""
    rising = np.sin(np.linspace(0, np.pi / 2, FADE))
    start = 0
    while start < signal.shape[1]:
        piece = pieces(random)
        piece[:, :FADE] *= rising if start else 1
        piece[:, -FADE:] *= rising[::-1]
        signal[:, start : start + piece.shape[1]] += piece[:, : signal.shape[1] - start]
        start += piece.shape[1] - FADE
