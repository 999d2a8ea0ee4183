"""The four main commands on real photographs, with a simulated response on real background EEG.

Beside the default model: each of its parts, ridge regression on the same epochs, and all again on pure noise.

python examples/photographs.py PHOTO_FOLDER RECORDING
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import caia
from ridge import ridge_scores
from tabulate import tabulate


def row(signal, method, results):
    def percent(result, name):
        return f"{100 * result[name]:.0f} ({100 * result[name + '_low']:.0f} to {100 * result[name + '_high']:.0f})"

    means = (100 * np.mean([result[name] for result in results]) for name in ("top1", "top5"))
    shown = {f"sub-03 {name} %": percent(results[2], name) for name in ("top1", "top5")}
    return {"signal": signal, "method": method, **shown, "3 subjects, top1 / top5 %": "{:.1f} / {:.1f}".format(*means)}


def compare(folder, photos, recording, signal, options):
    caia(folder, "simulate", "things-eeg", "data/things-eeg", "--images", photos, "--background", recording, *options)
    caia(folder, "preprocess", "things-eeg")
    caia(folder, "saliency", "--backend", "fine-grained")
    caia(folder, "train", "--subject", 3)
    models = [Path(model["path"]) for model in caia(folder, "train")["artifacts"]]
    results = caia(folder, "eval", "--topk", 1, 5)["results"]
    yield row(signal, "caia", results)
    for part in ("linear", "network"):
        yield row(signal, f"its {part} part", [result["parts"][part] for result in results])
    results = []
    for model in models:
        np.save(folder / "ridge.npy", ridge_scores(model, keep_regions=True))
        results += caia(folder, "eval", "--scores", "ridge.npy")["results"]
    yield row(signal, "ridge", results)
    shutil.rmtree(folder / "data")


if __name__ == "__main__":
    photos, recording = (Path(argument).resolve() for argument in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        signals = {"default": [], "--snr 0": ["--snr", 0]}
        rows = [line for signal in signals.items() for line in compare(Path(scratch), photos, recording, *signal)]
    print("Simulated scores, with 95% intervals")
    print(tabulate(rows, headers="keys", tablefmt="github"))
