"""Writes a quality artifact: `image`, and each picture's value as `SET_METRIC`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stages.reconstruct.metrics.artifact import all_sets
from stages.reconstruct.metrics.measure import Judge, require_few_enough
from stages.reconstruct.metrics.summary import summarise
from stages.reconstruct.origin import origin_of
from stages.reconstruct.prepare.artifact import open_pictures, read_ids
from stages.reconstruct.prepare.repeats import review
from stages.reconstruct.prepare.settings import COPIES
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job
from stages.workspace.resuming import SCRATCH

FACTS = ("dataset", "subject", "modality", "simulated", "test_pictures_in_train")


def build_quality(
    job: Job, prepared: Artifact, protocol: str, files: Mapping[str, Path], digests: Mapping[str, str], device: str
) -> dict[str, Any]:
    ids = read_ids(prepared, "test")
    require_few_enough(len(ids))
    sets = {name: np.asarray(array[:]) for name, array in all_sets(job.inputs).items()}
    judge = Judge(np.asarray(open_pictures(prepared, "test", "large")[:]), protocol, job.out / SCRATCH)
    values = judge.measure(sets, files, device)
    arrays = {f"{name}_{metric}": each for name in values for metric, each in values[name].items()}
    write_arrays(job.out, image=ids, **arrays)
    summary = summarise(judge, values, protocol, digests)
    # The filter is judged within a stage, and refining within a set.
    crossed = {"refined_filtered - unfiltered", "refined_unfiltered - filtered"}
    differences = {name: each for name, each in summary["differences"].items() if name not in crossed}
    facts = {name: prepared.info[name] for name in FACTS} | origin_of(prepared.info)
    if COPIES not in prepared.manifest.settings:
        facts["test_pictures_in_train"] = review(prepared)["seen"]
    facts |= {"seen_in_training": bool(facts["test_pictures_in_train"])}
    return facts | summary | {"differences": differences, "cautions": prepared.info["cautions"]}
