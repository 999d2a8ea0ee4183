"""Each reader beside the plain script for the same epochs, at two sizes ten times apart. Linux only.

Both sides are timed as whole processes, on files that are in the page cache. Takes about 15 minutes.

python examples/reader_benchmark.py [--images 300] [--only things-meg edf]
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from harness import caia, command, measured
from tabulate import tabulate

LAYOUTS = [
    *(("things-meg", layout) for layout in ("authors", "atm", "ubp")),
    ("things-eeg1", "seconds"),
    ("bids", "brainvision"),
    *(("custom", layout) for layout in ("brainvision", "edf", "bdf", "eeglab", "fif", "epochs", "numpy")),
]
PLAIN = Path(__file__).resolve().with_name("plain_readers.py")


def side_by_side(folder, dataset, layout, whiten):
    shutil.rmtree(folder / "caia-workspace", ignore_errors=True)
    words = ["preprocess", dataset, "--source", "data", "--whiten", whiten]
    ours, memory = measured(command(*words), folder)
    plain, plain_memory = measured([sys.executable, PLAIN, dataset, layout, "data", whiten, "plain.npz"], folder)
    (made,) = caia(folder, *words)["artifacts"]
    arrays, expected = zarr.open_group(Path(made["path"]) / "data.zarr", mode="r"), np.load(folder / "plain.npz")
    gap = max(np.abs(arrays[f"{name}_epochs"][:] - values).max() / values.std() for name, values in expected.items())
    trials = sum(split["kept"] for split in made["quality"]["trials"].values())
    times = {"plain s": plain, "caia s": ours, "ratio": plain / ours, "plain GB": plain_memory, "caia GB": memory}
    return {"reader": f"{dataset} {layout}", "whiten": whiten, "trials": trials, **times, "gap / sd": f"{gap:.0e}"}


def both_sizes(dataset, layout, images):
    small = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            is_meg = dataset == "things-meg"
            size = ["--images", images * scale * (2 if is_meg else 1), "--test-images", images * scale // 15]
            days = [] if is_meg else ["--days", 2, "--test-showings", 5]
            caia(scratch, "simulate", dataset, "data", "--layout", layout, "--subjects", 1, *size, *days)
            for whiten in ["none"] if is_meg else ["all", "none"]:
                row = side_by_side(Path(scratch), dataset, layout, whiten)
                print(row, file=sys.stderr)
                yield row | {"growth": row["caia s"] / small.setdefault(whiten, row["caia s"])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=300, help="training pictures of the smaller size")
    parser.add_argument("--only", nargs="+", help="data sets or layouts")
    options = parser.parse_args()
    chosen = [pair for pair in LAYOUTS if set(options.only or pair) & set(pair)]
    rows = [row for pair in chosen for row in both_sizes(*pair, options.images)]
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f", disable_numparse=[8]))
