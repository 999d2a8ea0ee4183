"""Fills arrays that have one row per picture: resumes after a kill, and never computes a row twice."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stages.parallel import progress, threaded
from stages.workspace.arrays import Layout, open_array, read_rows, row_numbers, write_arrays
from stages.workspace.artifact import Artifact, Job
from stages.workspace.blocks import Blocks

log = logging.getLogger("caia")

IDS = "picture"
BLOCK = 32


def _donors(job: Job, recipe: Mapping[str, Any]) -> list[Artifact]:
    return job.siblings(lambda manifest: manifest.info.get("recipe") == recipe)


def only_copies(job: Job, ids: Sequence[str], recipe: Mapping[str, Any]) -> bool:
    """Whether `fill_rows` would find every row in other artifacts."""
    return not set(ids).difference(*(row_numbers(donor.path, IDS) for donor in _donors(job, recipe)))


def shards(rows: int, count: int) -> list[slice]:
    """At most `count` runs of whole blocks. A row then shares its batch with the same others, and rounds the same."""
    blocks = np.array_split(np.arange(0, rows, BLOCK), count)
    return [slice(int(starts[0]), min(rows, int(starts[-1]) + BLOCK)) for starts in blocks if len(starts)]


def fill_rows(
    job: Job,
    ids: Sequence[str],
    layouts: Mapping[str, Layout],
    compute: Callable[[Sequence[str]], Mapping[str, np.ndarray]],
    recipe: Mapping[str, Any],
    threads: int | None = None,
) -> dict[str, Any]:
    """Write `compute`'s rows for `ids`, copying those that an artifact with the same `recipe` holds.

    The recipe is everything that a row depends on besides its id.
    """
    write_arrays(job.out, **{IDS: ids})
    blocks = Blocks(job.out, len(ids), layouts, BLOCK, recipe)
    notes = {start: blocks.stored(start) for start in range(0, len(ids), BLOCK)}
    waiting = [start for start, note in notes.items() if note is None]
    done = len(ids) - sum(len(ids[start : start + BLOCK]) for start in waiting)
    computed = sum(note["computed"] for note in notes.values() if note)
    donors = [
        (row_numbers(donor.path, IDS), {name: open_array(donor.path, name) for name in layouts})
        for donor in _donors(job, recipe)
    ]

    def fill(start: int) -> tuple[int, int]:
        block = ids[start : start + BLOCK]
        rows = {name: np.empty((len(block), *form.shape), form.dtype) for name, form in layouts.items()}
        missing = dict(enumerate(block))
        for row_of, stored in donors:
            held = {at: row_of[missing.pop(at)] for at in list(missing) if missing[at] in row_of}
            for name in rows if held else ():
                rows[name][list(held)] = read_rows(stored[name], list(held.values()))
        if missing:
            for name, fresh in compute(list(missing.values())).items():
                rows[name][list(missing)] = fresh
        blocks.write(start, rows, computed=len(missing))
        return len(block), len(missing)

    with progress(job.out.parent.name, len(ids), "picture", done) as bar:
        for filled, fresh in threaded(fill, waiting, threads):
            computed += fresh
            bar.update(filled)
    if computed < len(ids):
        log.info("computed %d pictures and reused %d", computed, len(ids) - computed)
    return {"recipe": recipe, "pictures": len(ids), "computed": computed}
