"""Time and peak memory for one full-size simulated subject (16,540 + 200 pictures). Linux only.

Takes about half an hour and 20 GB of disk. Writing the nice layout takes 18 GB of memory.

python examples/full_size.py [--layouts raw authors-17 authors-63 nice ubp meg] [--images 16540]
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import caia, command, measured
from tabulate import tabulate

LAYOUTS = ["raw", "authors-17", "authors-63", "nice", "ubp", "meg"]
AFTER_PREPROCESSING = ["saliency", "features", "train", "eval", "export-bands", "run"]


def measure(folder, words, note=""):
    seconds, memory = measured(command(*words.split()), folder)
    return {"command": words, "seconds": round(seconds, 1), "peak GB": memory, "note": note}


def run_meg(folder):
    """THINGS-MEG's size: 1,854 concepts of 12 pictures, 200 test pictures shown 12 times, and catch trials."""
    caia(folder, "simulate", "things-meg", "data/things-meg", "--subjects", 1, "--images", 19_848)
    size = sum(path.stat().st_size for path in folder.rglob("*.fif")) / 1e9
    yield measure(folder, "inspect data/things-meg")
    for options in ("", "--channels all", "--channels all --tmax 1", "--channels all --tmax 1 --whiten all"):
        yield measure(folder, f"preprocess things-meg {options}", f"{size:.2f} GB of epochs")
    shutil.rmtree(folder / "data")


def run_layout(folder, layout, images):
    if layout == "meg":
        yield from run_meg(folder)
        return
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
