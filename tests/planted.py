"""Logs and triggers with known faults, and what the alignment makes of them. Run it with a number of draws."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from stages.datasets.matching import match
from stages.datasets.settings import SourceSettings
from stages.datasets.tables import Table, wanted_columns
from stages.datasets.trials import Continuous, Marker
from stages.errors import CaiaError

RATE = 500


def aligned(events, columns, seconds, dataset="custom", marker=(), first_sample=0):
    """`events` are (seconds, code), and `columns` the table's, by header."""
    markers = sorted(Marker(round(time * RATE), str(code)) for time, code in events)
    about = {"path": Path("run.fif"), "release": "fif", "rate": RATE, "channels": {}, "first_sample": first_sample}
    recording = Continuous(**about, markers=lambda: markers, signal=None, samples=round(seconds * RATE))
    rows = [[str(cell) for cell in row] for row in zip(*columns.values(), strict=True)]
    table = Table(Path("run.csv"), list(columns), {}, rows, range(2, len(rows) + 2)).with_roles(wanted_columns())
    return match(recording, table, SourceSettings.checked({"dataset": dataset, "marker": list(marker)}))


def experiment(seed):
    """Return the arguments of `aligned`, each trial's true time and picture, and what was drawn."""
    random = np.random.default_rng(seed)

    def one(*options):
        return options[random.integers(len(options))]

    count, pace, jitter = one(40, 60, 120), one(0.1, 0.5, 1.5, 1.5), one(0, 0, 0.05, 0.3)
    pictures = random.permutation(np.arange(count) % (count // one(1, 2, 4)))
    steps = pace * (1 + jitter * random.uniform(-1, 1, count))
    steps[random.integers(1, count, one(0, 0, 1, 3))] += random.uniform(3, 60)  # rests
    times = random.uniform(2, 20) + np.cumsum(steps)
    clock = one("same", "other", "other", "from the first picture", "whole trials off")
    offsets = {"same": 0, "other": random.uniform(-500, 500), "from the first picture": -times[0]}
    logged = times + offsets.get(clock, pace * one(-2, 2, 3))
    drift, noise = one(0, 0, 5e-5, 1e-3) * one(-1, 1), one(0, 0.001, 0.008)
    logged += drift * (times - times[0]) + noise * random.uniform(-1, 1, count) * (np.arange(count) > 0)
    pause = one(None, None, None, "recording", "log")
    if pause:
        (logged if pause == "recording" else times)[random.integers(8, count - 8) :] += random.uniform(2, 30)
    coding = one("one", "one", "four", "picture")
    codes = 1 + {"one": 0 * pictures, "four": pictures % 4, "picture": pictures}[coding]
    lost, extra, seconds = one(0, 0, 1, 1, 2, 4), one(0, 0, 1, 1, 3), times[-1] + random.uniform(2, 20)
    sent = np.delete(np.arange(count), random.choice(count, lost, replace=False))
    events = [
        *zip(times[sent], codes[sent], strict=True),
        *zip(random.uniform(0, seconds, extra), random.choice(codes, extra), strict=True),
    ]
    others = one(None, None, "fixation", "response")
    if others:
        lags = -0.4 * pace if others == "fixation" else pace * random.uniform(0.2, 0.7, count)
        events += [(time, 200) for time in times + lags]
    columns = {"onset": logged.round(4), "image": [f"p{picture}.png" for picture in pictures]}
    columns |= {"code": codes} if one(True, False) else {}
    order = one(np.arange(count), random.permutation(count), np.argsort(pictures))
    columns = {name: np.array(cells)[order] for name, cells in columns.items()}
    marker = one((), tuple(map(str, set(codes.tolist()))))
    drawn = {"even": not jitter, "clock": clock, "pause": pause, "coding": coding, "others": others, "lost": lost}
    drawn |= {"extra": extra, "named": bool(marker) or "code" in columns, "pace": pace, "drift": drift, "noise": noise}
    return (events, columns, seconds, one("custom", "bids"), marker), times, pictures, drawn


def outcome(seed):
    """Return 'right', 'refused' or 'wrong', and the share of the trials that were kept."""
    arguments, times, pictures, drawn = experiment(seed)
    try:
        run = aligned(*arguments)
    except CaiaError:
        return "refused", 0
    nearest = np.abs(run.places[:, None] / RATE - times).argmin(axis=1)
    within = min(0.045, drawn["pace"] / 2.5)  # a spurious trigger may stand in for a lost one beside it
    on_time = (np.abs(run.places / RATE - times[nearest]) <= within).all()
    rows, events = (run.recording.alignment[kind] for kind in ("rows", "events"))
    balanced = rows["found"] == len(times) == len(run.places) + len(run.lost) and events["found"] >= events["kept"]
    right = on_time and [picture.name for picture in run.shown] == [f"p{picture}.png" for picture in pictures[nearest]]
    return "right" if right and balanced else "wrong", len(run.places) / len(times)


if __name__ == "__main__":
    seeds = range(200_000, 200_000 + int(sys.argv[1]))  # none of those that the alignment was developed on
    results = [(*outcome(seed), experiment(seed)[3]["named"]) for seed in seeds]
    for title, named in (("codes named", True), ("codes unknown", False)):
        print(title, dict(Counter(result for result, _, its in results if its == named)))
    print(f"trials kept where right: {np.mean([kept for result, kept, _ in results if result == 'right']):.2%}")
