"""Accuracy on real neurons: every preset and ablation through the command line, beside himalaya's banded ridge.

python examples/neuron_benchmark.py SHARED FOLDER [--training-rows] [--methods default linear ...] [--sets retina ...]

SHARED holds data/neurons and trials/neurons.py, which gives the V4 splits and their EEG version. FOLDER keeps the
workspace, so a second run repeats nothing. Judge a change with --training-rows, which never reads a V4 test row and
holds out 200 training pictures instead. The peer needs: pip install himalaya
"""

import argparse
import importlib
import json
import sys
from pathlib import Path

import numpy as np
import zarr
from harness import caia
from PIL import Image
from tabulate import tabulate

V4 = ("201025", "190923")
SETS = [*(f"v4-{name}" for name in V4), *(f"eeg-{name}" for name in V4), "retina", "temporal"]
FOLDS = {"retina": 5, "temporal": 5}
PREPROCESS = {"temporal": ["--tmin", 0.2, "--tmax", 1.2]} | {f"eeg-{name}": ["--channels", "all"] for name in V4}
NETWORK = "--decoder network"
METHODS = {
    "default": "",
    **{preset: f"--preset {preset}" for preset in ("linear", "best", "ridge", "ubp")},
    "himalaya": "",
    "network": NETWORK,
    **{f"no-{part}": f"{NETWORK} --no-{part}" for part in ("attention", "bands", "boundary", "regularise")},
    "even-blend": f"{NETWORK} --fusion linear",
    "mean-regions": f"{NETWORK} --regions mean",
}


def save(folder, pictures, responses, shown, is_test=None, **sidecar):
    """Write a study as a user would: a folder of pictures, an array of trials, and a table."""
    (folder / "pictures").mkdir(parents=True)
    for number in set(shown):
        Image.fromarray(pictures[number]).save(folder / f"pictures/{number:04}.png")
    splits = [""] * len(shown) if is_test is None else np.where(is_test, ",test", ",train")
    rows = [
        f"{trial},{number:04}.png,{number}{split}"
        for trial, (number, split) in enumerate(zip(shown, splits, strict=True))
    ]
    (folder / "trials.csv").write_text("\n".join(["trial,image,concept" + ",split" * (is_test is not None), *rows]))
    np.save(folder / "trials.npy", responses)
    if sidecar:
        (folder / "trials.json").write_text(json.dumps(sidecar))


def write_set(name, folder, shared, training_rows):
    neurons = importlib.import_module("neurons")
    if name in FOLDS:
        stored = np.load(shared / "data/neurons" / ("retina/rec1.npz" if name == "retina" else "human/mtl1.npz"))
        counts, times = stored["counts"], stored["times"]
        shown = stored["picture"] if name == "temporal" else np.arange(len(counts)).repeat(counts.shape[1])
        sidecar = {"sfreq": round(1 / float(times[1] - times[0])), "tmin": round(float(times[0]), 4)}
        return save(folder, stored["images"], counts.reshape(-1, *counts.shape[-2:]), shown.tolist(), **sidecar)
    pictures, responses, test = neurons.v4(name.split("-")[1])
    shown = np.arange(len(responses))
    if training_rows:
        shown = np.setdiff1d(shown, test)
        responses, test = responses[shown], np.random.default_rng(1).permutation(len(shown))[:200]
    is_test, sidecar = np.isin(np.arange(len(shown)), test), {}
    if name.startswith("eeg"):
        responses = neurons.as_eeg(responses, test)
        sidecar = {"sfreq": neurons.SFREQ, "tmin": 0, "channels": neurons.CHANNELS}
    return save(folder, neurons.pixels(pictures), responses, shown.tolist(), is_test, **sidecar)


def banded_ridge_scores(model):
    """An encoding model with a kernel for each of the default's views and layers, scored by correlation."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV
    from sklearn.preprocessing import StandardScaler

    def manifest(folder):
        return json.loads((folder / "manifest.json").read_text())

    inputs = {name: next(model.parents[1].glob(f"*/{key}")) for name, key in manifest(model)["inputs"].items()}
    arrays = {name: zarr.open_group(inputs[name] / "data.zarr", mode="r") for name in ("test", "features", "sharp")}
    epochs, content_of = arrays.pop("test"), manifest(inputs["pictures"])["sources"]
    row_of = {content: row for row, content in enumerate(arrays["features"]["picture"][:])}
    train, test = ([row_of[content_of[image]] for image in epochs[f"{split}_image"][:]] for split in ("train", "test"))
    kernels, ends = [], np.cumsum(manifest(inputs["features"])["info"]["layer_widths"])[:-1]
    for group in arrays.values():
        for layer in np.split(group["features"][:].mean(1, dtype=np.float32), ends, axis=2):
            centred = (layer - layer[train].mean(0)).reshape(len(layer), -1)
            kernels.append(centred @ centred[train].T / np.square(centred[train]).sum(1).mean())
    signals, queries = (epochs[f"{split}_epochs"][:] for split in ("train", "test"))
    signals, queries, kernels = signals.reshape(len(train), -1), queries.reshape(len(test), -1), np.stack(kernels)
    scaler, search = (
        StandardScaler().fit(signals),
        {"n_iter": 20, "alphas": np.logspace(-2, 3, 11), "progress_bar": False},
    )
    ridge = MultipleKernelRidgeCV("precomputed", solver_params=search, random_state=0)
    predicted = ridge.fit(kernels[:, train], scaler.transform(signals)).predict(kernels[:, test])
    return np.corrcoef(scaler.transform(queries), predicted)[: len(test), len(test) :]


def measure(folder, name, method):
    """Top-1 of 200 for V4, and 2-way accuracy over the folds for the others, in percent."""
    folds, statistic = (["--folds", FOLDS[name]], "way2") if name in FOLDS else ([], "top1")
    models = caia(folder, "train", *METHODS[method].split(), *folds)["artifacts"]
    if method == "himalaya":
        results = []
        for model in models:
            np.save(folder / "peer.npy", banded_ridge_scores(Path(model["path"])))
            results += caia(folder, "eval", "--scores", "peer.npy")["results"]
        return {method: 100 * np.average([r[statistic] for r in results], weights=[r["n_queries"] for r in results])}
    (result,) = caia(folder, "eval")["results"]
    parts = result.get("parts", {}) if method == "default" else {}
    return {method: 100 * result[statistic]} | {f"its {part} part": 100 * parts[part][statistic] for part in parts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--training-rows", action="store_true")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    sys.path.append(str(options.shared / "trials"))
    home, table = options.folder.resolve(), {}
    for name in options.sets:
        study = home / f"{name}{'-training-rows' * (options.training_rows and name not in FOLDS)}"
        if not study.exists():
            write_set(name, study, options.shared, options.training_rows)
        caia(home, "preprocess", "custom", "--source", study, *PREPROCESS.get(name, []))
        caia(home, "saliency")
        for method in options.methods:
            for row, figure in measure(home, name, method).items():
                table.setdefault(row, {"method": row})[name] = figure
                print(f"{name}, {row}: {figure:.1f}", file=sys.stderr)
    print("Real neurons. V4 and its EEG version: top-1 of 200, in percent. The others: 2-way over 5 folds.")
    print(tabulate(table.values(), headers="keys", tablefmt="github", floatfmt=".1f"))
