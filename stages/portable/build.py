"""Writes the artifact of a portable model: all of it but the picture networks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from stages.datasets.trials import Cut, Source, Trials
from stages.errors import CaiaError
from stages.evaluate.repetitions import doubling_to, group_means
from stages.evaluate.scorer import is_costly
from stages.features.artifact import PictureRows, picture_rows
from stages.model.mixture import Mixture
from stages.parallel import tracked
from stages.portable.card import CLEANING, Card, Needs, Pictures, Signal
from stages.portable.chain import Chain
from stages.portable.confidence import Calibration, calibrate
from stages.portable.events import trials_at
from stages.portable.folder import Model, write_model
from stages.preprocess.artifact import channel_rows, read_whiteners
from stages.preprocess.reading import Reading
from stages.preprocess.recorded import described, like_single_trials, read_described
from stages.preprocess.settings import PreprocessSettings
from stages.train.artifact import load_model
from stages.train.data import code_pictures, training_epochs
from stages.train.personal import calibration_set
from stages.workspace.arrays import read_array, row_numbers
from stages.workspace.artifact import Artifact, Job

MOST_PICTURES, MOST_COSTLY_PICTURES = 1000, 16
MOST_GROUPS = 2
QUERIES_AT_ONCE = 100
NOT_SETTINGS = ("fit", "weights", "precision")


def whitener_of(epochs: Artifact, channels: Sequence[str], day: int | None) -> tuple[np.ndarray, list[str], str]:
    """Its matrix, its inputs and what it is. The mean matrix is what the training averages went through."""
    if not (whiteners := read_whiteners(epochs)):
        if day:
            raise CaiaError(f"caia did not whiten the epochs of {epochs.info['subject']}. Leave out --day.")
        return np.eye(len(channels), dtype=np.float32), list(channels), epochs.info["whitener"]
    if day and day not in whiteners:
        raise CaiaError(f"{epochs.info['subject']} has days {' '.join(map(str, whiteners))}, not {day}. Change --day.")
    days = [day] if day else list(whiteners)
    matrix = np.mean([whiteners[each] for each in days], axis=0)[channel_rows(channels, epochs.info["channels"])]
    inputs = read_array(epochs.path, "whitener_channel").tolist()
    return matrix, inputs, f"training trials of day {', '.join(map(str, days))}"


def _pictures(inputs: Mapping[str, Artifact]) -> Pictures:
    features = inputs.get("features")
    recipes = {"features": features.info["recipe"]} if features else {"saliency": inputs["saliency"].info["recipe"]}
    if features and "saliency" in recipes["features"]:
        recipes["saliency"] = recipes["features"]["saliency"]
    saliency = recipes.get("saliency")

    def settings_of(name: str) -> dict[str, Any] | None:
        chosen = inputs[name].manifest.settings if name in inputs else {}
        return {setting: value for setting, value in chosen.items() if setting != "fit"} or None

    return Pictures(
        fit=(saliency or recipes["features"])["fit"],
        saliency=saliency and {name: value for name, value in saliency.items() if name not in NOT_SETTINGS},
        features=settings_of("features"),
        sharp=settings_of("sharp"),
        networks={stage: recipe["weights"] for stage, recipe in recipes.items() if "weights" in recipe},
    )


def _validation_pictures(model: Artifact, epochs: Artifact, stored: PictureRows) -> np.ndarray:
    """This person's pictures of the held-out concepts, without any that adapted the model to them."""
    (own,) = training_epochs([epochs], [epochs], stored, model.info["channels"])
    count = model.manifest.settings["adapt"]
    adapted = calibration_set(own, count, epochs.info["subject"]).images if count else own.images[:0]
    images = own.images[np.isin(own.concepts, model.info["validation_concepts"]) & ~np.isin(own.images, adapted)]
    _, distinct = np.unique(stored.rows_of(images), return_index=True)  # in the order of their content: at random
    return images[distinct][: MOST_COSTLY_PICTURES if is_costly(model) else MOST_PICTURES]


def _trials(files: Sequence[Trials], images: np.ndarray, signal: Signal, whitener: np.ndarray) -> dict[str, np.ndarray]:
    """Made as they will be in use, so that the calibration holds for that whitener."""
    found = defaultdict(list)
    for file in files:
        if (mine := np.isin(file.images, images)).any():
            made = trials_at(file.recording, Chain(file.recording, signal, whitener), file.places[mine].tolist())
            for image, trial in zip(file.images[mine].tolist(), made, strict=True):
                if isinstance(trial, np.ndarray):
                    found[image].append(trial)
    return {image: np.stack(found[image]) for image in found}


@torch.inference_mode()
def _calibration(model: Mixture, trials: Mapping[str, np.ndarray], stored: PictureRows) -> Calibration:
    """`trials` starts with the pictures that were shown most. The model must not have been fitted to them."""
    members = model.members
    galleries = [member.gallery(code_pictures(member.coder, stored, stored.rows_of([*trials]))) for member in members]
    most, scores = len([*trials.values()][len(trials) // 2]), defaultdict(list)
    counts = doubling_to(most)
    for count in tracked("calibrating", counts, len(counts), "count"):
        enough = [own for own in trials.values() if len(own) >= count]
        for group in range(min(MOST_GROUPS, most // count)):
            batches = torch.from_numpy(group_means(enough, count, group)).split(QUERIES_AT_ONCE)
            each = [
                torch.cat([member.compare(member.align(batch), gallery)[0] for batch in batches])
                for member, gallery in zip(members, galleries, strict=True)
            ]
            scores[count].append(model.join(each).numpy())
    return calibrate(scores)


def _signal(
    model: Artifact, epochs: Artifact, recorded: Mapping[str, Any], day: int | None
) -> tuple[Signal, np.ndarray]:
    whitener, columns, origin = whitener_of(epochs, model.info["channels"], day)
    cleaning = {name: value for name, value in epochs.manifest.settings.items() if name in CLEANING}
    signal = {
        **recorded,
        "inputs": columns,
        "channels": model.info["channels"],
        "window": epochs.info["window"],
        "cleaning": cleaning | {"bad_channels": recorded["bad_channels"]},
        "whitener": origin,
        "whitens": origin != epochs.info["whitener"],
    }
    return Signal.model_validate(signal), whitener


def build_portable(
    job: Job, inputs: Mapping[str, Artifact], source: Source, settings: PreprocessSettings, day: int | None
) -> dict[str, Any]:
    model, epochs, stored = job.inputs["model"], inputs["test"], picture_rows(inputs)
    reading = Reading(source, epochs.info["subject"], settings, epochs)
    recordings = [each for each in reading.recordings if day in (None, each.day)]
    signal, whitener = _signal(model, epochs, described(reading, recordings), day)
    training = [each for each in reading.screened if each.split == "train"]
    files = [each for each in training if each.recording in recordings] or training
    as_found = signal.model_copy(update={"history": None})  # the training files may differ from the first of them
    with threadpool_limits(1, "blas"):  # our own threads read
        trials = _trials(files, _validation_pictures(model, epochs, stored), as_found, whitener)
    return _write(job, inputs, signal, whitener, Chain(recordings[0], as_found, whitener).needs, trials)


def _needs(signal: Signal, whitener: np.ndarray) -> Needs:
    """They follow from the rates and filters, so a recording without samples or sensor positions will do."""
    channels = {name: row for row, name in enumerate(signal.inputs)}
    has_time = signal.window[0] < signal.window[1]
    header: dict[str, Any] = {"path": Path(), "release": "", "rate": signal.recorded_rate, "channels": channels}
    header |= {"has_time": has_time, "read": None, "count": 0, "times": np.zeros(1)}
    blank = Cut(**header, published=signal.published)
    unmixed = signal.cleaning | {"reference": (), "bad_channels": ()}
    return Chain(blank, signal.model_copy(update={"cleaning": unmixed, "history": None}), whitener).needs


def build_from_epochs(job: Job, inputs: Mapping[str, Artifact], day: int | None) -> dict[str, Any]:
    """The same model without the recordings. Only its calibration differs, by as much as two draws of noise do."""
    model, epochs = job.inputs["model"], inputs["test"]
    signal, whitener = _signal(model, epochs, read_described(epochs, day), day)
    images, row_of = _validation_pictures(model, epochs, picture_rows(inputs)), row_numbers(epochs.path, "train_image")
    channels = channel_rows(model.info["channels"], epochs.info["channels"])
    made = like_single_trials(epochs, np.array([row_of[image] for image in images], int))
    trials = {image: own[:, channels] for image, own in zip(images.tolist(), made, strict=True)}
    return _write(job, inputs, signal, whitener, _needs(signal, whitener), trials)


def _write(
    job: Job,
    inputs: Mapping[str, Artifact],
    signal: Signal,
    whitener: np.ndarray,
    needs: Needs,
    trials: Mapping[str, np.ndarray],
) -> dict[str, Any]:
    model, epochs, stored = job.inputs["model"], inputs["test"], picture_rows(inputs)
    trials = dict(sorted(trials.items(), key=lambda item: -len(item[1])))
    if len(trials) < 2:
        raise CaiaError(
            f"{epochs.info['subject']} saw {len(trials)} of the pictures that were held out for validation, which is "
            "too few to calibrate a confidence. Train on more of their recordings."
        )
    size = float(np.median([np.sqrt(np.square(own, dtype=float).mean()) for own in trials.values()]))
    mixture = load_model(model).in_use()
    card = Card(
        run=model.key,
        dataset=epochs.info["dataset"],
        subject=model.info["subject"],
        simulated=model.info["simulated"],
        architecture=mixture.members[0].shape,
        members=len(mixture.networks),
        linear=mixture.linear.shape if mixture.linear else None,
        network_weight=mixture.network_weight,
        signal=signal.model_copy(update={"typical_size": size or None, "needs": needs}),
        pictures=_pictures(inputs),
        calibration=_calibration(load_model(model, held_out=True).in_use(), trials, stored),
        libraries=model.manifest.libraries,
    )
    write_model(Model(job.out, card, whitener, mixture), {})
    return {"subject": card.subject}
