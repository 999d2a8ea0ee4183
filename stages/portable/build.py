"""Writes the artifact of a portable model: all of it but the picture networks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from stages.datasets.trials import Cut, Recording, Source, Trials
from stages.errors import CaiaError
from stages.evaluate.repetitions import doubling_to, group_means
from stages.evaluate.scorer import is_costly
from stages.features.artifact import PictureRows, picture_rows
from stages.model.mixture import Mixture
from stages.parallel import tracked
from stages.portable.card import CLEANING, Card, Pictures, Signal
from stages.portable.chain import Chain
from stages.portable.confidence import Calibration, calibrate
from stages.portable.events import trials_at
from stages.portable.folder import Model, write_model
from stages.portable.history import history_of
from stages.preprocess.artifact import channel_rows, read_whiteners
from stages.preprocess.mixing import bad_channels
from stages.preprocess.reading import Reading
from stages.preprocess.selection import shared_channels
from stages.preprocess.settings import PreprocessSettings
from stages.train.artifact import load_model
from stages.train.data import code_pictures, training_epochs
from stages.train.personal import calibration_set
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact, Job

MOST_PICTURES, MOST_COSTLY_PICTURES = 1000, 16
MOST_GROUPS = 2
QUERIES_AT_ONCE = 100
NOT_SETTINGS = ("fit", "weights", "precision")


def _whitener(epochs: Artifact, channels: Sequence[str], day: int | None) -> tuple[np.ndarray, list[str], str]:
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


def _kind(recording: Recording, dataset: str) -> str:
    types = recording.info and recording.info.get_channel_types()[min(recording.channels.values())]
    return "meg" if dataset == "things-meg" or types in ("mag", "grad") else "eeg"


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
    return {image: np.stack(found[image]) for image in sorted(found, key=lambda image: -len(found[image]))}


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


def build_portable(
    job: Job, inputs: Mapping[str, Artifact], source: Source, settings: PreprocessSettings, day: int | None
) -> dict[str, Any]:
    model, epochs, stored = job.inputs["model"], inputs["test"], picture_rows(inputs)
    whitener, columns, origin = _whitener(epochs, model.info["channels"], day)
    reading = Reading(source, epochs.info["subject"], settings)
    recordings = [each for each in reading.recordings if day in (None, each.day)]
    first, span = recordings[0], reading.span.within(recordings[0], reading.settings)
    signal = Signal.model_validate(
        {
            "kind": _kind(first, settings.dataset),
            "sensors": shared_channels(recordings),
            "inputs": columns,
            "channels": model.info["channels"],
            "recorded_rate": min(each.rate for each in recordings),
            "rate": span.rate,
            "span": (span.start, span.stop),
            "window": epochs.info["window"],
            "stored_epoch": first.times[[0, -1]].tolist() if isinstance(first, Cut) else None,
            "published": isinstance(first, Cut) and first.published,
            "cleaning": settings.model_dump(mode="json", include=CLEANING)
            | {"bad_channels": bad_channels(recordings, settings)},
            "whitener": origin,
            "whitens": origin != epochs.info["whitener"],
        }
    )
    training = [each for each in reading.screened if each.split == "train"]
    files = [each for each in training if each.recording in recordings] or training
    with threadpool_limits(1, "blas"):  # our own threads read
        trials = _trials(files, _validation_pictures(model, epochs, stored), signal, whitener)
    if len(trials) < 2:
        raise CaiaError(
            f"{epochs.info['subject']} saw {len(trials)} of the pictures that were held out for validation, which is "
            "too few to calibrate a confidence. Train on more of their recordings."
        )
    size = float(np.median([np.sqrt(np.square(own, dtype=float).mean()) for own in trials.values()]))
    mixture, needs = load_model(model).in_use(), Chain(first, signal, whitener).needs
    card = Card(
        run=model.key,
        dataset=settings.dataset,
        subject=model.info["subject"],
        simulated=model.info["simulated"],
        architecture=mixture.members[0].shape,
        members=len(mixture.networks),
        linear=mixture.linear.shape if mixture.linear else None,
        network_weight=mixture.network_weight,
        signal=signal.model_copy(update={"typical_size": size or None, "needs": needs, "history": history_of(first)}),
        pictures=_pictures(inputs),
        calibration=_calibration(load_model(model, held_out=True).in_use(), trials, stored),
        libraries=model.manifest.libraries,
    )
    write_model(Model(job.out, card, whitener, mixture), {})
    return {"subject": card.subject}
