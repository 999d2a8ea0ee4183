"""The published baselines on the same two simulated subjects, with three seeds. Linux only; about 20 minutes.

The presets' batches were chosen for 16,540 pictures, so on these 500 all get batches of at most 100, and at most 50
epochs. Times are processor seconds on one thread.

python examples/preset_benchmark.py
"""

import os
import resource
import sys
import tempfile

import numpy as np
from harness import caia, command, measured
from tabulate import tabulate

SMALL = "--batch-size 100 --epochs 50"
PRESETS = {"ridge": "", "ubp": SMALL, "nice": SMALL, "atm": ""}
SUBJECTS, SEEDS = 2, (0, 1, 2)


def cost(folder, words):
    def seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, (_, memory) = seconds(), measured(command(*words.split()), folder)
    return seconds() - before, memory


def row(folder, preset, options):
    inputs = cost(folder, f"train --preset {preset} --epochs 1 --choose none --ensemble 1")
    costs, means = [], []
    for seed in SEEDS:
        costs.append(cost(folder, f"train --preset {preset} {options} --seed {seed}"))
        means.append(caia(folder, "eval")["mean"])
    figures = {
        name: [scale * mean[name] for mean in means] for name, scale in (("top1", 100), ("top5", 100), ("mean_rank", 1))
    }
    return {
        "preset": preset,
        **{name: f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}" for name, each in figures.items()},
        "new inputs s": round(inputs[0]),
        "training s a subject": round(np.mean([seconds for seconds, _ in costs]) / SUBJECTS),
        "peak GB": round(max(memory for _, memory in costs), 1),
    }


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        caia(scratch, "simulate", "things-eeg", "data/things-eeg", "--layout", "ubp", "--subjects", SUBJECTS)
        rows = []
        for preset, options in PRESETS.items():
            rows.append(row(scratch, preset, options))
            print(rows[-1], file=sys.stderr)
    print(tabulate(rows, headers="keys", tablefmt="github"))
