"""Writes a scores artifact: every test query against every test picture."""

from collections.abc import Mapping
from typing import Any

from stages.errors import CaiaError
from stages.evaluate.scorer import Scorer
from stages.model.ranks import Ranks
from stages.preprocess.artifact import read_epochs
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job


def build_scores(job: Job, model_inputs: Mapping[str, Artifact]) -> dict[str, Any]:
    model, recordings = job.inputs["model"], model_inputs["test"].info
    test = read_epochs(model_inputs["test"], "test", model.info["channels"])
    if len(test.images) < 2:
        raise CaiaError(f"{recordings['subject']} has only one test picture. Ranking needs at least two.")
    scores = Scorer(model, model_inputs).scores(test.signals, test.images)
    write_arrays(job.out, scores=scores, rank=Ranks.of(scores).rank(), image=test.images)
    whitened = [artifact.info for artifact in model_inputs.values() if artifact.manifest.stage == "epochs"]
    return {
        "run": model.key,
        "dataset": recordings["dataset"],
        "subject": recordings["subject"],
        "split": model.info["split"],
        "preset": model.manifest.settings["preset"],
        "seed": model.manifest.settings["seed"],
        "protocol": model.info["protocol"],
        "calibration": model.info.get("calibration"),
        "simulated": model.info["simulated"],
        "release": recordings["release"],
        "window": recordings["window"],
        "sfreq": recordings["sfreq"],
        "channels": model.info["channels"],
        "repetitions": recordings["repetitions"]["test"],
        "train_repetitions": recordings["repetitions"]["train"],
        "whitener": recordings["whitener"],
        "whitener_saw_test": any(info["whitener_saw_test"] for info in whitened),
        "cautions": recordings["cautions"],
        "best_epoch": model.info["best"]["epoch"],
    }
