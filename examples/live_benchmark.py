"""Time from an event's last sample to its ranking, and the memory of a long session.

python examples/live_benchmark.py FOLDER [OPTIONS OF TRAIN]
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from harness import caia, command
from PIL import Image
from threadpoolctl import threadpool_limits

from stages.datasets.events import recording_of
from stages.datasets.settings import SourceSettings
from stages.live.lsl import configure, lsl
from stages.live.session import Session
from stages.portable import Decoder
from stages.portable.ranking import Ranker

RATE, PERIOD = 1000, 200  # an event every 0.2 s, as in THINGS-EEG2


class RandomFeatures:
    """In place of 26,107 pictures. The time does not depend on the values."""

    def rows_of(self, pictures):
        return np.arange(len(pictures))

    def read(self, rows):
        return torch.randn(len(rows), 3, 16, 1795).half().numpy()

    def blocks(self, rows):
        return map(self.read, np.array_split(rows, -(-len(rows) // 64)))


def show(name, seconds):
    median, high = 1000 * np.percentile(seconds, [50, 99])
    print(f"{name}: median {median:.2f} ms, 99th percentile {high:.2f} ms, {len(seconds):,} events", flush=True)


def in_process(decoder, recording, candidates, events):
    session = Session(Ranker(decoder.model, list(map(str, range(candidates))), RandomFeatures()), None, 5, 0.02)
    session.start_signal(decoder.chain(recording))
    samples, seconds, memory = recording.signal[np.arange(63), : 50 * PERIOD].T, [], []
    for event in range(events + 6):
        session.add_marker(str(event % 200), (event + 1) * PERIOD / RATE)
        chunk, stamps = samples[event % 50 * PERIOD :][:PERIOD], (event * PERIOD + 1 + np.arange(PERIOD)) / RATE
        started = time.perf_counter()
        session.add_samples(chunk, stamps)
        if [line for line in session.finished() if line["type"] == "ranking"]:
            seconds.append(time.perf_counter() - started)
        if event % 1000 == 0:
            memory.append(psutil.Process().memory_info().rss / 1e6)
    show(f"{candidates:,} candidates, in the process", seconds)
    print(f"  resident MB after each 1,000 events: {np.round(memory[1:]).tolist()}")


def through_streams(folder, recording, events=500):
    """From pushing the last sample until the line is read from the command's output."""
    random = np.random.default_rng(0)
    (folder / "gallery").mkdir(exist_ok=True)
    for number in range(200):
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"gallery/{number}.png")
    configure(network=False)
    about = lsl.StreamInfo("benchmark", "EEG", 63, RATE, "float32", "benchmark")
    about.set_channel_names([*recording.channels])
    signal, cues = lsl.StreamOutlet(about, 1024), lsl.StreamOutlet(lsl.StreamInfo("cues", "", 1, 0, "string", "cues"))
    words = command("live", "caia-model", "--gallery", "gallery", "--signal", "benchmark", "--markers", "cues")
    samples, seconds = recording.signal[np.arange(63), :1210].T, []
    with subprocess.Popen(
        [*words, "--events", str(events), "--stop-after", "10"], cwd=folder, stdout=subprocess.PIPE
    ) as live:
        for _ in ("signal", "markers"):
            live.stdout.readline()
        for event in range(events):
            stamps = 1 + (event * 1210 + np.arange(1210)) / RATE
            cues.push_sample([str(event % 200)], stamps[209])
            signal.push_chunk(samples[:-10], stamps[:-10])
            time.sleep(0.05)
            started = time.perf_counter()
            signal.push_chunk(samples[-10:], stamps[-10:])
            assert json.loads(live.stdout.readline())["type"] == "ranking"
            seconds.append(time.perf_counter() - started)
    show("200 candidates, through LSL and caia live", seconds)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(exist_ok=True)
    for words in (
        "simulate things-eeg data/things-eeg --subjects 1",
        " ".join(["train", *sys.argv[2:]]),
        "export-model",
    ):
        caia(folder, *words.split())
    files = sorted(folder.glob("data/**/raw_eeg_test.npy"))
    decoder = Decoder(folder / "caia-model", folder / "data/things-eeg/images/test_images", folder / "caia-workspace")
    recording = recording_of(files[0], SourceSettings())
    through_streams(folder, recording)
    with threadpool_limits(1, "blas"):  # as the command does
        in_process(decoder, recording, 200, 10_000)
        in_process(decoder, recording, 26_107, 1000)
