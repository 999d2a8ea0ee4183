"""Sends a recording as an amplifier and a stimulus program would."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stages.datasets.trials import Continuous, Marker
from stages.live.lsl import BADS, configure, lsl
from stages.live.settings import ReplaySettings
from stages.parallel import progress

log = logging.getLogger("caia")

CHUNK_SECONDS = 0.01  # of the clock on the wall
LARGEST_CHUNK = 1024  # samples; a smaller one is sent at once too
READ_SECONDS = 2.0
BREAK_SECONDS = 0.25  # the gap that stands for an interruption of the recording
LINGER_SECONDS = 1.0  # closing an outlet drops what it has not sent


def _signal_outlet(recording: Continuous, name: str) -> tuple[Any, np.ndarray]:
    """And the rows that it sends."""
    info = recording.info
    rows = np.arange(len(info.ch_names)) if info else np.array([*recording.channels.values()])
    about = lsl.StreamInfo(name, "EEG", len(rows), recording.rate, "float64", uuid.uuid4().hex)
    if info:
        about.set_channel_info(info)
        about.desc.append_child_value(BADS, "\n".join(info["bads"]))
    else:
        about.set_channel_names([*recording.channels])
        about.set_channel_types("eeg")
        about.set_channel_units("volts")
    return lsl.StreamOutlet(about, chunk_size=LARGEST_CHUNK), rows


def _good_stretches(recording: Continuous) -> Iterator[tuple[int, int]]:
    """What is marked bad is not sent, so that 'live' skips the events that 'decode' does."""
    begin = 0
    for start, stop in [*sorted(recording.gaps), (recording.samples, recording.samples)]:
        if min(start, recording.samples) > begin + 1:
            yield begin, min(start, recording.samples)
        begin = max(begin, stop)


def replay(recording: Continuous, markers: Sequence[Marker], settings: ReplaySettings) -> None:
    """Timestamps keep the recording's own pace, whatever the speed."""
    configure(settings.network)
    (signal, rows), rate = _signal_outlet(recording, settings.name), recording.rate
    cues = lsl.StreamOutlet(lsl.StreamInfo(f"{settings.name}-markers", "Markers", 1, 0, "string", uuid.uuid4().hex))
    if settings.wait:
        log.info("waiting for a listener; in another terminal, run: caia live MODEL --gallery FOLDER")
        while not all(outlet.wait_for_consumers(0.5) for outlet in (signal, cues)):
            pass
    started, coming = lsl.local_clock(), deque(marker for marker in markers if marker.place >= 0)
    zero = started
    step = max(2, round(CHUNK_SECONDS * settings.speed * rate))
    with progress("replaying", recording.samples, "sample") as bar:
        for earlier_breaks, (begin, end) in enumerate(_good_stretches(recording)):
            zero = started + earlier_breaks * BREAK_SECONDS
            for start in range(begin, end, read := max(step, round(READ_SECONDS * rate))):
                block = np.ascontiguousarray(recording.signal[rows, start : min(end, start + read)].T, np.float64)
                for part in np.array_split(np.arange(len(block)), max(1, len(block) // step)):
                    stamps = zero + (start + part) / rate
                    time.sleep(max(0, started + (stamps[-1] - started) / settings.speed - lsl.local_clock()))
                    while coming and coming[0].place <= start + part[-1]:
                        place, code = coming.popleft()
                        cues.push_sample([code], zero + place / rate)
                    signal.push_chunk(block[part], stamps)
                bar.update(len(block))
    for place, code in coming:  # those in a bad stretch at the end
        cues.push_sample([code], zero + place / rate)
    time.sleep(LINGER_SECONDS)
