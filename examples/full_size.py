"""Time and peak memory for one full-size simulated subject (16,540 + 200 pictures). Linux only.

Takes about half an hour and 20 GB of disk. Writing the nice layout takes 18 GB of memory.

python examples/full_size.py [--layouts raw authors-17 authors-63 nice ubp] [--images 16540]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import caia, command, timed
from tabulate import tabulate

LAYOUTS = ["raw", "authors-17", "authors-63", "nice", "ubp"]
AFTER_PREPROCESSING = ["saliency", "features", "train", "eval", "export-bands", "run"]


def measure(folder, words, note=""):
    process = subprocess.Popen(command(*words.split()), cwd=folder, stdout=sys.stderr)
    seconds, (_, status, usage) = timed(os.wait4, process.pid, 0)
    if status:
        sys.exit(f"caia {words} failed")
    return {"command": words, "seconds": round(seconds, 1), "peak GB": usage.ru_maxrss * 1024 / 1e9, "note": note}


def run_layout(folder, layout, images):
    options = ["--layout", layout, "--subjects", 1, "--images", images]
    caia(folder, "simulate", "things-eeg", "data/things-eeg", *options)
    largest = max(path.stat().st_size for path in (folder / "data").rglob("*.*")) / 1e9
    for words in ("preprocess things-eeg --channels all --tmax 0.8", "preprocess things-eeg"):
        yield measure(folder, words, f"{layout}; largest file {largest:.2f} GB")
    if layout == "raw":
        yield from (measure(folder, words, "nothing to do" * (words == "run")) for words in AFTER_PREPROCESSING)
        subprocess.run(command("status"), cwd=folder, check=True)
    shutil.rmtree(folder / "data")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--images", type=int, default=16_540)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for layout in options.layouts for row in run_layout(Path(scratch), layout, options.images)]
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f"))
