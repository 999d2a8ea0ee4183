"""Time, peak memory and disk use of every command, on simulated data of any size. Linux only.

python examples/full_size.py FOLDER eeg [--images 16540] [--layout raw]   one subject, every command
python examples/full_size.py FOLDER subjects                              after that, ten times the trials
python examples/full_size.py FOLDER meg [--images 19848]
python examples/full_size.py FOLDER fmri [--images 8859]

Data that are already in FOLDER are used as they are. A full-size subject takes 20 GB of disk.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from harness import command, measured

SWEEP = """seeds = [0]
[train]
epochs = 2
[[row]]
name = "default"
[[row]]
name = "ridge"
train.preset = "ridge"
"""
PYTHON = """import time, mne, numpy as np
from stages.portable import Decoder
decoder = Decoder("caia-model", "{gallery}")
names, random = decoder.signal.sensors, np.random.default_rng(0)
info = mne.create_info(names, 1000, "eeg")
epochs = mne.EpochsArray(random.normal(0, 1e-5, ({trials}, len(names), 1201)), info, tmin=-0.2, verbose="error")
started = time.perf_counter()
decoder.decode(epochs)
print(f"decode alone: {{time.perf_counter() - started:.2f}} s")
"""


def disk(folder):
    made = (path for name in ("caia-workspace", "caia-model") for path in (folder / name).rglob("*"))
    return sum(path.stat().st_size for path in made if path.is_file())


def measure(folder, *commands):
    for each in commands:
        title, words = (each, command(*each.split())) if isinstance(each, str) else each
        before, (seconds, memory) = disk(folder), measured(words, folder)
        print(f"| `{title}` | {seconds:.1f} s | {memory:.2f} GB | {(disk(folder) - before) / 1e6:.0f} MB |", flush=True)


def simulated(folder, dataset, options):
    if not (folder / "data" / dataset).exists():
        measure(folder, f"simulate {dataset} data/{dataset} --subjects 1 {options}")


def eeg(folder, options):
    simulated(folder, "things-eeg", f"--images {options.images or 16_540} --layout {options.layout}")
    (folder / "sweep.toml").write_text(SWEEP)
    gallery, test = "data/things-eeg/images/test_images", min(folder.glob("data/**/sub-01/**/*test.*"))
    measure(folder, "inspect data/things-eeg", "preprocess things-eeg", "saliency", "features", "train")
    if options.layout != "raw":
        return measure(folder, "eval")
    measure(folder, "eval", "eval --repetitions auto", "audit", "export-bands", "report", "export-model")
    measure(folder, f"decode caia-model {test.relative_to(folder)} --gallery {gallery} --json")
    for trials in (200, 2000):
        code = PYTHON.format(gallery=gallery, trials=trials)
        measure(folder, (f"Decoder, {trials} epochs", [sys.executable, "-c", code]))
    measure(folder, "run", "sweep sweep.toml", "compare caia-workspace/exports/sweeps/sweep.json", "status", "clean")


def subjects(folder, _):
    """Nine of them are hard links to the first, which saves 126 GB and changes no timing but the disk's."""
    measure(folder, "train --subject 1 --epochs 3")
    first = min(folder.glob("data/things-eeg/**/sub-01"))
    for number in range(2, 11):
        shutil.copytree(first, first.with_name(f"sub-{number:02d}"), copy_function=os.link)
    measure(folder, "preprocess things-eeg", "train --joint --epochs 3", "eval", "report", "status")


def meg(folder, options):
    simulated(folder, "things-meg", f"--images {options.images or 19_848}")
    measure(folder, "inspect data/things-meg", "preprocess things-meg", "saliency", f"features {options.features}")
    measure(folder, "train", "eval", "report", "export-model")


def fmri(folder, options):
    simulated(folder, "nsd", f"--images {options.images or 8859} --voxels 15724 --layout brain-diffuser")
    stages = ("prepare", "encode", "fit", "decode", "eval", "report", "run")
    measure(folder, *(f"reconstruct {stage}" for stage in stages))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (eeg, subjects, meg, fmri)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--images", type=int)
    parser.add_argument("--layout", default="raw")
    parser.add_argument("--features", default="", help="for meg: options of 'caia features'")
    chosen = parser.parse_args()
    chosen.folder.mkdir(exist_ok=True)
    print("| Command | Time | Peak memory | Written |\n|---|---|---|---|")
    parts[chosen.part](chosen.folder.resolve(), chosen)
