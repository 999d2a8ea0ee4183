"""Which pictures a model has learned from."""

from collections.abc import Mapping

import numpy as np

from stages.features.artifact import picture_rows
from stages.preprocess.artifact import read_labels
from stages.train.artifact import load_decoder
from stages.train.data import teachers, training_epochs
from stages.workspace.artifact import Artifact

Labels = set[tuple[str, str]]  # image ids with their concepts

SCALE_ROUNDING = 2e-7  # float32's, relative


def labels_of(epochs: Artifact, split: str) -> Labels:
    return set(zip(*(labels.tolist() for labels in read_labels(epochs, split)), strict=True))


def _calibrated_on(model: Artifact, inputs: Mapping[str, Artifact]) -> list[Artifact]:
    return [inputs["test"]] if model.info.get("calibration") else []


def offered(model: Artifact, inputs: Mapping[str, Artifact]) -> Labels:
    """The training splits of everyone who taught or calibrated it, before training left anything out."""
    return set().union(*(labels_of(each, "train") for each in [*teachers(inputs), *_calibrated_on(model, inputs)]))


def learned(model: Artifact, inputs: Mapping[str, Artifact]) -> Labels | None:
    """What is left after training's own exclusions, or None if the model does not bear that out.

    Its weights hold the size of the signals that it was fitted on, and other trials would have given another.
    """
    pictures, channels, tested = picture_rows(inputs), model.info["channels"], [inputs["test"]]
    everyone = teachers(inputs) if model.info["split"] == "joint" else tested
    labels: Labels = set()
    powers = []
    for teacher in teachers(inputs):
        (epochs,) = training_epochs([teacher], everyone, pictures, channels)
        labels.update(zip(epochs.images.tolist(), epochs.concepts.tolist(), strict=True))
        power = np.einsum("nct,nct->n", epochs.signals, epochs.signals, dtype=float) / np.prod(epochs.signals.shape[1:])
        powers.append(power[~np.isin(epochs.concepts, model.info["validation_concepts"])])
    for own in training_epochs(_calibrated_on(model, inputs), tested, pictures, channels):
        if model.info["calibration"]["pictures"] != (model.manifest.settings["adapt"] or len(own.images)):
            return None
        labels.update(zip(own.images.tolist(), own.concepts.tolist(), strict=True))
    scale = np.concatenate(powers).mean() ** 0.5
    return labels if abs(load_decoder(model).signal_scale.item() - scale) <= SCALE_ROUNDING * scale else None
