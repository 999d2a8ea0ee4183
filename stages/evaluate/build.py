"""Writes a scores artifact: every test query against every test picture."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from stages.errors import CaiaError
from stages.features.artifact import Features
from stages.model.codes import Codes
from stages.model.decoder import Decoder
from stages.model.ranks import Ranks
from stages.preprocess.artifact import read_epochs
from stages.train.artifact import load_decoder
from stages.train.data import code_pictures
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Artifact, Job


def score_queries(decoder: Decoder, signals: Tensor, codes: Codes) -> Tensor:
    """One query at a time, so that not even rounding can depend on the others."""
    return torch.cat([decoder(signal[None].clone(), codes)[0] for signal in signals])


def build_scores(job: Job, model_inputs: Mapping[str, Artifact]) -> dict[str, Any]:
    model, recordings = job.inputs["model"], model_inputs["test"].info
    decoder, test = load_decoder(model), read_epochs(model_inputs["test"], "test", model.info["channels"])
    if len(test.images) < 2:
        raise CaiaError(f"{recordings['subject']} has only one test picture. Ranking needs at least two.")
    features = Features(model_inputs["features"], model_inputs["pictures"])
    # Copies of one picture are scored once, so that they tie exactly.
    rows, copy_of = torch.from_numpy(features.rows_of(test.images)).unique(return_inverse=True)
    codes = code_pictures(decoder.coder, features, rows.numpy())
    scores = score_queries(decoder, torch.from_numpy(test.signals), codes)[:, copy_of].numpy()
    write_arrays(job.out, scores=scores, rank=Ranks.of(scores).rank(), image=test.images)
    whitened = [artifact.info for artifact in model_inputs.values() if artifact.manifest.stage == "epochs"]
    return {
        "run": model.key,
        "dataset": recordings["dataset"],
        "subject": recordings["subject"],
        "split": model.info["split"],
        "preset": model.manifest.settings["preset"],
        "seed": model.manifest.settings["seed"],
        "protocol": "zero-shot",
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
