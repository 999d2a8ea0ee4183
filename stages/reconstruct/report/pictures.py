"""Seen and redrawn pictures, side by side."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageOps

from stages.reconstruct.metrics.artifact import all_sets, read_values
from stages.reconstruct.prepare.artifact import open_pictures, read_digests
from stages.report.blocks import Gallery, Strip, Tile
from stages.report.drawing import evenly_spaced
from stages.workspace.arrays import read_rows
from stages.workspace.artifact import Artifact

SIDE = 128
SEEN, NEW = "also in training", "new"
LABELS = {"refined_unfiltered": "refined", "refined_filtered": "filtered, refined"}


def _tile(picture: np.ndarray) -> np.ndarray:
    return np.asarray(ImageOps.pad(Image.fromarray(picture), (SIDE, SIDE), color="white"))


def gallery(parts: Mapping[str, Artifact], limit: int) -> Gallery:
    prepared, quality = parts["prepared"], parts["quality"]
    subject, count = prepared.manifest.label, prepared.info["n_test"]
    rows = evenly_spaced(count, limit)
    arrays = {"seen": open_pictures(prepared, "test", "large")} | all_sets(parts)
    pictures = {
        f"{name} {row}": _tile(picture)
        for name, array in arrays.items()
        for row, picture in zip(rows, read_rows(array, rows), strict=True)
    }
    scored = {name: read_values(quality, name) for name in quality.info["results"]}
    ids, known = scored["unfiltered"][0], np.isin(read_digests(prepared, "test"), read_digests(prepared, "train"))

    def strip(row: int) -> Strip:
        tiles = [
            Tile(f"{name} {row}", LABELS.get(name, name), f"r = {values['pixcorr'][row]:.2f}")
            for name, (_, values) in scored.items()
        ]
        tiles.insert(0, Tile(f"seen {row}", "seen"))
        if known[row]:
            return Strip(f"{ids[row]} ({SEEN})", tiles, [SEEN], ids[row], "warning")
        return Strip(ids[row], tiles, [NEW], ids[row])

    shown = f"All {count} test rows" if len(rows) == count else f"{len(rows)} of {count:,} test rows, evenly spaced"
    return Gallery(
        f"pictures-{subject}",
        f"{subject}: seen and redrawn",
        f"{shown}, in their own order and none picked by its score. r is the picture's PixCorr.",
        pictures,
        [strip(row) for row in rows],
        {"Picture": [NEW, SEEN]} if 0 < known[rows].sum() < len(rows) else {},
        "Find" if len(rows) > 24 else "",
    )
