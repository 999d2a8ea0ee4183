"""Writes a refined artifact: `image`, and a sharp picture for each one of the redrawn artifact's sets."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash

from stages.parallel import progress
from stages.reconstruct.metrics.artifact import sets_in
from stages.reconstruct.prepare.artifact import read_ids, read_responses
from stages.reconstruct.refine.generators import GENERATORS
from stages.reconstruct.refine.loading import Loader
from stages.reconstruct.refine.settings import RefineSettings
from stages.reconstruct.refine.sources import Parts
from stages.workspace.arrays import Layout, open_array, write_arrays
from stages.workspace.artifact import Job
from stages.workspace.blocks import Blocks

log = logging.getLogger("caia")


def seed_of(response: np.ndarray, seed: int) -> int:
    """From the response alone, so not from its place among the others. Every set gets the same noise."""
    return xxhash.xxh3_64_intdigest(response.tobytes() + str(seed).encode())


def build_refined(job: Job, settings: RefineSettings, locate: Callable[[], Parts], device: str) -> dict[str, Any]:
    prepared, redrawn, predicted = (job.inputs[name] for name in ("prepared", "redrawn", "predicted"))
    regressors, sets, responses = predicted.info["regressors"], sets_in(redrawn), read_responses(prepared, "test")
    if "text" not in regressors:
        settings = settings.model_copy(update={"text_mix": 0.0})
    loader = Loader(locate(), device)
    generate = GENERATORS[settings.generator](settings, loader)
    log.info("refining %d pictures at %d pixels on %s", len(responses) * len(sets), generate.size, loader.device)

    write_arrays(job.out, image=read_ids(prepared, "test"))
    layout = Layout((generate.size, generate.size, 3), np.uint8, True)
    blocks = Blocks(job.out, len(responses), dict.fromkeys(sets, layout), 1)
    waiting = [row for row in range(len(responses)) if blocks.stored(row) is None]
    features = {kind: open_array(predicted.path, f"{kind}_features") for kind in regressors}
    drafts = {name: open_array(redrawn.path, name) for name in sets}
    with progress("refining", len(responses), "picture", len(responses) - len(waiting)) as bar:
        for row in waiting:
            guides = {kind: np.asarray(array[row]) for kind, array in features.items()}
            seed = seed_of(responses[row], settings.seed)
            refined = {
                name: generate(np.asarray(draft[row]), guides["image"], guides.get("text"), seed)[None]
                for name, draft in drafts.items()
            }
            blocks.write(row, refined)
            bar.update()
    return {name: prepared.info[name] for name in ("dataset", "subject", "simulated")} | {
        "generator": settings.generator,
        "pictures": len(responses),
        "sets": sets,
        "size": generate.size,
        "text_mix": settings.text_mix,
        "regressors": regressors,
        "precision": str(loader.dtype).removeprefix("torch."),
    }
