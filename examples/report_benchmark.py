"""Time, peak memory and size of one simulated subject's report: with nothing cached, and then again. Linux only.

At full size, making the subject takes about 20 minutes and 20 GB of disk. --folder uses a trained project instead, and
deletes the caches of `eval`, `audit`, `export-bands` and `report` in its workspace.

python examples/report_benchmark.py [--images 16540] [--folder PROJECT]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import caia, command, measured
from tabulate import tabulate

CACHES = ["scores", "bands", "prestimulus", "thumbnails", "audit", "internals", "removal"]


def rows(folder):
    workspace = folder / "caia-workspace"
    for stage in CACHES:
        shutil.rmtree(workspace / "artifacts" / stage, ignore_errors=True)
    for state in ("nothing cached", "again"):
        seconds, memory = measured(command("report"), folder)
        size = (workspace / "exports/report.html").stat().st_size / 1e6
        yield {"report": state, "seconds": seconds, "peak GB": memory, "page MB": size}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=16_540)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.folder:
            caia(scratch, "simulate", "things-eeg", "data/things-eeg", "--subjects", 1, "--images", options.images)
            caia(scratch, "train")
        print(tabulate(list(rows(options.folder or Path(scratch))), headers="keys", tablefmt="github", floatfmt=".1f"))
