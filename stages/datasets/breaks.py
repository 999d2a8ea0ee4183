"""Bad stretches and breaks: the annotations that name one, and the pauses of a discontinuous EDF or BDF file."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

# MNE takes every name that starts with 'bad' or 'edge', which would include a badger.
BAD = re.compile(
    r"(?i:(comment/)?bad)(?![a-z])(?!(?<=BAD)[A-Z])|"
    r"(?i:(comment/)?bad(art|blink|chan|data|eog|epoch|eye|interval|move|muscle|noise|seg|span|trial))"
)
BREAK = re.compile(r"(comment/)?(edge|((bad|edge)[ _])?boundary|new segment.*)", re.IGNORECASE)
FILE_ENDING = re.compile(r"\.[A-Za-z]{3,4}$")
ANNOTATIONS = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\0]*)\0")


def is_stretch(text: str) -> bool:
    return bool(BREAK.fullmatch(text) or BAD.match(text)) and not FILE_ENDING.search(text)


def gaps_of(start: int, stop: int, text: str) -> list[tuple[int, int]]:
    """Return the samples to avoid. A gap of no length is a break, which no filter may cross."""
    if BREAK.fullmatch(text):  # EEGLAB gives a boundary the length of what was removed there
        return [(start, start)]
    if "bad_acq_skip" in text.lower():
        return [(start, start), (start, stop), (stop, stop)]
    return [(start, max(stop, start + 1))]


class Records(NamedTuple):
    """The records of a discontinuous file, whose samples lie end to end although time passed between them."""

    starts: np.ndarray  # seconds since the first
    length: float
    annotations: list[tuple[float, float, str]]  # onset, duration and text, on that clock

    def recorded(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the seconds of signal up to these times, and which of them lie in a pause."""
        record = np.maximum(np.searchsorted(self.starts, seconds + 1e-7, side="right") - 1, 0)
        since = seconds - self.starts[record]
        paused = (since >= self.length) & (record < len(self.starts) - 1)
        return record * self.length + np.where(paused, self.length, since), paused


def discontinuous_records(path: Path) -> Records | None:
    """Read the time of each record of an EDF+D or BDF+D file. MNE takes them to follow each other."""
    with path.open("rb") as file:
        head = file.read(256)
        if head[193:197] != b"DF+D":
            return None
        count = int(head[252:256])
        signals, width = file.read(256 * count), 3 if head[0] == 0xFF else 2
        sizes = [width * int(signals[216 * count + 8 * row :][:8]) for row in range(count)]
        rows = [row for row in range(count) if signals[16 * row + 1 :][:14] == b"DF Annotations"]
        places, starts, notes = np.cumsum([256 * (count + 1), *sizes]).tolist(), [], []
        for record in range((path.stat().st_size - places[0]) // sum(sizes)):
            found = []
            for row in rows:
                file.seek(places[row] + record * sum(sizes))
                found += ANNOTATIONS.findall(file.read(sizes[row]))
            starts.append(float(found[0][0]))
            notes += [
                (float(onset) - starts[0], float(duration or 0), text)
                for onset, duration, texts in found
                for text in filter(None, texts.decode().split("\x14"))
            ]
    return Records(np.array(starts) - starts[0], float(head[244:252]), notes)
