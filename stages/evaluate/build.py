"""Writes the artifacts of scores: every test query against every test picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stages.errors import CaiaError
from stages.evaluate.blocks import blocks_in
from stages.evaluate.cautions import terms_of
from stages.evaluate.repetitions import group_means
from stages.evaluate.results import Scored
from stages.evaluate.scorer import Scorer, is_costly
from stages.features.artifact import stored_pictures
from stages.model.ranks import Ranks
from stages.preprocess.artifact import read_epochs
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job
from stages.workspace.checksums import digest_of_value

MOST_GROUPS = 20  # more would steady the figure little, at the cost of a whole evaluation each


def _method(model: Artifact, inputs: Mapping[str, Artifact]) -> str:
    """The same for runs that differ only in subject and seed."""
    recipe = stored_pictures(inputs).info["recipe"]
    settings = (model.manifest.settings, inputs["test"].manifest.settings, recipe)
    incidental = ("seed", "bad_channels", "precision", "fold")
    return digest_of_value([{name: each[name] for name in each if name not in incidental} for each in settings])[:8]


def build_scores(job: Job, model_inputs: Mapping[str, Artifact], device: str) -> dict[str, Any]:
    model, recordings = job.inputs["model"], model_inputs["test"].info
    test = read_epochs(model_inputs["test"], "test", model.info["channels"])
    if len(test.images) < 2:
        raise CaiaError(f"{recordings['subject']} has only one test picture. Ranking needs at least two.")
    scorer = Scorer(model, model_inputs, device)
    scores, parts = scorer.with_parts(test.signals, test.images)
    write_arrays(job.out, **{f"scores_{name}": part for name, part in parts.items()})
    if (blocks := blocks_in(model_inputs["test"], scorer.pictures)) is not None:
        write_arrays(job.out, block=blocks)
    write_arrays(job.out, scores=scores, rank=Ranks.of(scores, blocks=blocks).rank(), image=test.images)
    return {
        "run": model.key,
        "dataset": recordings["dataset"],
        "subject": recordings["subject"],
        "split": model.info["split"],
        **{name: value for name, value in model_inputs["test"].manifest.settings.items() if name in ("folds", "fold")},
        "preset": model.manifest.settings["preset"],
        "method": _method(model, model_inputs),
        "seed": model.manifest.settings["seed"],
        **terms_of(model, model_inputs, blocks),
        "calibration": model.info.get("calibration"),
        "simulated": model.info["simulated"],
        "release": recordings["release"],
        "window": recordings["window"],
        "sfreq": recordings["sfreq"],
        "channels": model.info["channels"],
        "repetitions": recordings["repetitions"]["test"],
        "train_repetitions": recordings["repetitions"]["train"],
        "whitener": recordings["whitener"],
        "best_epoch": model.info["best"]["epoch"],
        **({"parts": scorer.model.weights} if parts else {}),
    }


def build_repetitions(
    job: Job, model: Artifact, model_inputs: Mapping[str, Artifact], counts: Sequence[int], device: str
) -> dict[str, Any]:
    test, scorer = (
        read_epochs(job.inputs["trials"], "test", model.info["channels"]),
        Scorer(model, model_inputs, device),
    )
    images, starts, shown = np.unique(test.images, return_index=True, return_counts=True)
    trials, points = np.split(test.signals, starts[1:]), []
    whole = Scored.from_artifact(job.inputs["scores"]).ranks
    if whole.blocks is not None:
        write_arrays(job.out, block=whole.blocks)
    for count in counts:
        groups = 1 if is_costly(model) else int(np.clip(np.median(shown) // count, 1, MOST_GROUPS))
        if count == shown.max():  # the trials were checked to average to the epochs that these came from
            ranks = [whole]
        else:
            means = (group_means(trials, count, group) for group in range(groups))
            ranks = [Ranks.of(scorer.scores(each, images), blocks=whole.blocks) for each in means]
        write_arrays(job.out, **{f"ranks_{count}": [[each.better for each in ranks], [each.tied for each in ranks]]})
        points.append({"repetitions": count, "averaged": float(np.minimum(shown, count).mean()), "groups": groups})
    return {"points": points}
