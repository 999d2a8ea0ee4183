"""New responses in, picture files out."""

import io
import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from stages.datasets.fmri.containers import LISTERS, Variable, variables_in
from stages.datasets.fmri.exports import exports_in, mark_exports
from stages.errors import CaiaError, a_few
from stages.reconstruct.prepare.artifact import as_prepared, open_pictures
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact
from stages.workspace.outputs import Outputs
from stages.workspace.store import Workspace

log = logging.getLogger("caia")


def read_new_responses(prepared: Artifact, path: Path, key: str | None) -> np.ndarray:
    """One row or many, with the source's columns and units."""
    if not path.is_file() or path.suffix.lower() not in LISTERS:
        raise CaiaError(f"{path} is not a file of responses. Give --responses one of {', '.join(LISTERS)}.")
    columns, held = prepared.info["n_source_features"], variables_in(path)

    def rows_first(each: Variable) -> bool:
        return math.prod(each.shape[1:]) == columns or each.shape == (columns,)

    def rows_last(each: Variable) -> bool:
        return each.from_matlab and not rows_first(each) and math.prod(each.shape[:-1]) == columns

    named = [each for each in held if key in (None, each.key) and each.shape and all(each.shape)]
    fitting = [each for each in named if rows_first(each) or rows_last(each)]
    if len(fitting) != 1:
        listing = a_few((f"{each.key} {each.shape}".strip() for each in held), 12) or "no array of numbers"
        advice = "Name one with --key" if len(held) > 1 else "Give the same voxels as in training, in the same order"
        raise CaiaError(f"{path} must hold one array with rows of {columns:,} values, but has: {listing}. {advice}.")
    rows = fitting[0].as_rows(rows_last(fitting[0])).reshape(-1, columns)
    gaps = ~np.isfinite(rows[:, read_array(prepared.path, "kept")])
    if (lacking := np.flatnonzero(gaps.mean(1) > 0.5)).size:
        raise CaiaError(
            f"Row {lacking[0] + 1} of {fitting[0]} is mostly NaN or infinite. Remove it, or export it again."
        )
    if gaps.any():
        log.warning("warning: NaN or infinite values were given their column's training mean: %d", gaps.sum())
    return as_prepared(prepared, rows)


def require_room_for_pictures(out: Path, sets: Iterable[str], outputs: Outputs) -> None:
    """Check the sets' folders before it is known how many pictures each will get."""
    ours = exports_in(out)
    for name in sets:
        if name not in ours and any((out / name).glob("[!.]*")) and not outputs.overwrite:
            raise CaiaError(
                f"{out / name} holds files that caia did not write. Choose another --out, or add --overwrite."
            )
        numbered = (f"{name}/{path.name}" for path in (out / name).glob(f"{'[0-9]' * 5}.png"))
        outputs.require_room(out, [f"{name}/00001.png", *numbered])


def _require_room(out: Path, sets: Mapping[str, Any], origin: str) -> None:
    """No picture is left beside those of another fit or other responses."""
    ours = exports_in(out)
    for name, pictures in sets.items():
        if (surplus := out / name / f"{len(pictures) + 1:05d}.png").exists():
            raise CaiaError(
                f"{surplus} is from a longer set, and would pass for part of this one. Choose another --out."
            )
    others = [out / name for name, made_from in ours.items() if name not in sets and made_from not in ("", origin)]
    if stale := [str(folder) for folder in others if any(folder.glob("*.png"))]:
        raise CaiaError(
            f"Pictures of another fit or other responses would pass for part of this set: {a_few(stale)}. "
            "Delete them, or choose another --out."
        )


def write_pictures(out: Path, sets: Mapping[str, Any], origin: str, outputs: Outputs) -> dict[str, str]:
    """A folder for each set, with files named by row: 00001.png and on. Sets of one `origin` belong together."""
    require_room_for_pictures(out, sets, outputs)
    _require_room(out, sets, origin)
    mark_exports(out, dict.fromkeys(sets, origin))
    for name, pictures in sets.items():
        files = {}
        for number, picture in enumerate(pictures, 1):
            Image.fromarray(picture).save(content := io.BytesIO(), "PNG", compress_level=1)
            files[f"{name}/{number:05d}.png"] = content.getvalue()
        outputs.write(out, files)
    return {name: str(out / name) for name in sets}


def export_redrawn(workspace: Workspace, redrawn: Artifact, out: Path, outputs: Outputs) -> dict[str, str]:
    seen = open_pictures(workspace.get(redrawn.manifest.inputs["prepared"]), "test", "large")[:]
    return write_pictures(
        out,
        {"seen": seen} | {name: read_array(redrawn.path, name) for name in redrawn.info["variants"]},
        redrawn.key,
        outputs,
    )
