"""An open stream: what it is, and the samples that have come from it."""

import logging
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.recordings import reading
from stages.datasets.sensors import describe
from stages.datasets.trials import Recording
from stages.errors import CaiaError
from stages.live.lsl import BADS, lsl

log = logging.getLogger("caia")

OPEN_SECONDS, READ_SECONDS = 5.0, 0.1
SETTLE_SECONDS = 0.5  # liblsl cannot tell when the sender has taken up a subscription; mne-lsl waits as long
KEPT_SECONDS, KEPT_MARKERS = 360, 36_000  # as liblsl keeps them
UNITS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "\N{GREEK SMALL LETTER MU}v": 1e-6, "t": 1.0, "pt": 1e-12, "ft": 1e-15}


class Inlet:
    """A thread takes each sample as it comes, because liblsl withholds what it has queued once the sender is gone."""

    def __init__(self, stream: Any, to_local_clock: bool) -> None:
        # liblsl's own recovery would hide that a sender is back with other channels, units or another rate.
        source = lsl.StreamInlet(stream, recover=False, processing_flags=["clocksync"] if to_local_clock else None)
        self._queue: deque[tuple[Any, float]] = deque(maxlen=round(KEPT_SECONDS * stream.sfreq) or KEPT_MARKERS)
        self._news, self._is_open, self._is_text = threading.Event(), True, stream.dtype == "string"
        self._pull(source, 0)  # subscribes; open_stream would leave the queue unread while it settles
        self.about = source.get_sinfo(OPEN_SECONDS)
        self._reader = threading.Thread(target=self._read, args=(source,))
        self._reader.start()
        time.sleep(SETTLE_SECONDS)

    def _pull(self, source: Any, seconds: float) -> None:
        try:
            sample, stamp = source.pull_sample(seconds)
        except UnicodeDecodeError:
            log.warning("leaving out a marker that is not UTF-8 text")
            return
        if stamp is None:
            return
        self._queue.append((sample.copy(), stamp))
        if not self._is_text:  # one undecodable text would cost a whole chunk
            rest, later = source.pull_chunk(0)
            self._queue.extend(zip(rest.copy(), later.tolist(), strict=True))
        self._news.set()

    def _read(self, source: Any) -> None:
        try:
            while self._is_open and threading.main_thread().is_alive():
                self._pull(source, READ_SECONDS)
        except TimeoutError:
            log.warning("the sender of '%s' does not tell its time. Let UDP through its firewall.", self.about.name)
        except RuntimeError:  # mne-lsl does not export its error for a lost stream
            return

    @property
    def is_lost(self) -> bool:
        """The sender is gone, and all that it sent has been taken."""
        return not self._reader.is_alive() and not self._queue

    def take(self, most: int, seconds: float = 0) -> list[tuple[Any, float]]:
        """Samples with their times. Waits for the first."""
        self._news.clear()
        if not self._queue:
            self._news.wait(seconds)
        return [self._queue.popleft() for _ in range(min(most, len(self._queue)))]

    def close(self) -> None:
        self._is_open = False

    def as_recording(self, sensors: str, unit: str | None) -> tuple[Recording, np.ndarray]:
        """Also what turns each row into volts or teslas."""
        path = Path(f"The stream '{self.about.name}'")
        if not self.about.get_channel_names():
            raise CaiaError(f"{path} does not name its channels. Give them labels in the program that sends it.")
        with reading(path):
            info = self.about.get_channel_info()
        bads = self.about.desc.child_value(BADS).splitlines()
        info["bads"] = [name for name in bads if name in info.ch_names]
        stated = [unit or text or "" for text in self.about.get_channel_units() or [""] * len(info.ch_names)]
        # mne-lsl knows the spelt-out units and powers of ten.
        scales = [
            UNITS.get(text.casefold(), 10.0 ** row["unit_mul"]) for text, row in zip(stated, info["chs"], strict=True)
        ]
        return Recording(**describe(path, info, sensors)), np.array(scales)
