"""Score your own method on caia's artifacts: ridge regression, read with zarr and json alone.

python examples/ridge.py caia-workspace/artifacts/model/KEY scores.npy
caia eval --scores scores.npy
"""

import json
import sys
from pathlib import Path

import numpy as np
import zarr
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize


def ridge_scores(model, keep_regions=False):
    """(test queries, test candidates), from the epochs and features that a trained model used."""

    def manifest(folder):
        return json.loads((folder / "manifest.json").read_text())

    inputs = {name: next(model.parents[1].glob(f"*/{key}")) for name, key in manifest(model)["inputs"].items()}
    epochs, features = (zarr.open_group(inputs[name] / "data.zarr", mode="r") for name in ("test", "features"))
    content_of = manifest(inputs["pictures"])["sources"]
    row_of = {content: row for row, content in enumerate(features["picture"][:])}
    vectors = features["features"][:].mean(1 if keep_regions else (1, 2), dtype=np.float32)

    def pairs(split):
        rows = [row_of[content_of[image]] for image in epochs[f"{split}_image"][:]]
        return epochs[f"{split}_epochs"][:].reshape(len(rows), -1), vectors[rows].reshape(len(rows), -1)

    (signals, targets), (queries, candidates) = pairs("train"), pairs("test")
    mean, spread = targets.mean(0), np.maximum(targets.std(0), 0.1 * targets.std(0).mean())
    ridge = RidgeCV(np.logspace(0, 6, 13)).fit(signals, (targets - mean) / spread)
    return ridge.predict(queries) @ normalize((candidates - mean) / spread).T


if __name__ == "__main__":
    np.save(sys.argv[2], ridge_scores(Path(sys.argv[1]).resolve()))
