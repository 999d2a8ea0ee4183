"""The two systems together: redrawing from EEG, and the learned filter in front of the image network."""

import shutil

import numpy as np
import pytest
from helpers import Project, array, manifest
from PIL import Image

from stages.features.filtering import filtered
from stages.features.settings import FeatureSettings
from stages.features.views import Views

SIMULATE = "simulate things-eeg data/things-eeg --layout nice --subjects 2 --images 10 --exemplars 1 --test-images 2"
FEATURES, TRAIN = "features --views original --layer 1 --grid 1", "train --fusion original --epochs 1 --subject 1"
FIT = "reconstruct fit --bands 4"


@pytest.fixture(scope="module")
def _prepared_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("epochs"))
    project.ok(SIMULATE, "--days 2 --test-showings 1")
    project.ok("preprocess things-eeg")
    project.ok("reconstruct prepare epochs --subject 1")
    return project


@pytest.fixture
def project(_prepared_once, empty):
    shutil.copytree(_prepared_once.root, empty.root, dirs_exist_ok=True)
    return empty


def fit_of(project):
    return next(made for made in project.json(FIT)["artifacts"] if made["stage"] == "fit")


def test_epochs_become_rows_beside_their_pictures(project):
    epochs, made = project.made("preprocess things-eeg"), project.made("reconstruct prepare epochs")
    for split in ("train", "test"):
        signals = array(epochs, f"{split}_epochs")
        np.testing.assert_array_equal(array(made, f"{split}_responses"), signals.reshape(len(signals), -1))
    for image, picture in zip(array(epochs, "test_image"), array(made, "test_full"), strict=True):
        np.testing.assert_array_equal(picture, Image.open(next(project.data.rglob(image.rpartition("/")[2]))))
    assert {"modality": "EEG", "simulated": True, "dataset": "things-eeg"}.items() <= manifest(made)["info"].items()


@pytest.mark.parametrize(
    ("cycles", "size", "gain"), [(8, 64, 1), (9, 64, 0), (20, 64, 0.5), (90, 64, 0.25), (5, 32, 0)]
)
def test_a_band_keeps_its_cycles_in_a_larger_picture(cycles, size, gain):
    wave = np.broadcast_to(100 * np.cos(2 * np.pi * cycles * np.arange(224) / 224), (1, 1, 3, 224, 224))
    views = Views(["a"], 1, lambda _: np.rint(120 + wave).astype(np.uint8), {})
    np.testing.assert_allclose(filtered(views, [1, 0, 0.5, 0.25], size).read(["a"]), 120 + gain * wave, atol=1)


def test_gains_are_in_the_key_only_when_given(project):
    assert set(FeatureSettings.checked({}).in_key()) == {"backbone", "layer", "views", "grid", "precision"}
    plain, passed, blurred = (project.made(FEATURES, gains) for gains in ("", "--gains 1 1", "--gains 1 0 0"))
    np.testing.assert_array_equal(array(passed, "features"), array(plain, "features"))
    assert not np.allclose(array(blurred, "features"), array(plain, "features"), rtol=0.05)
    assert manifest(blurred)["info"]["recipe"]["gains"] == [1, 0, 0]
    assert "gains cannot be '2'" in project.fails("features --gains 1 2")


def test_learned_gains_serve_only_models_whose_test_they_did_not_see(project):
    fit = fit_of(project)
    made = project.made(FEATURES, "--gains-from", fit["key"][:8])
    assert manifest(made)["settings"]["gains"] == fit["gains"] and array(made, "taught_gains").sum() == 10
    project.ok(TRAIN)
    assert "sub-01, whom this model leaves out" in project.fails(TRAIN, "--loso")

    paths = sorted(project.data.rglob("*.jpg"), reverse=True)  # ten for training, then two for test
    pictures = np.array([Image.open(path).resize((90, 90)) for path in paths])[[*range(2, 11), 0, 1]]
    responses = np.random.default_rng(0).normal(size=(11, 20))
    np.savez(project.root / "f.npz", a=responses[:9], b=responses[9:], c=pictures[:9], d=pictures[9:])
    project.ok("reconstruct prepare --source f.npz --response-keys a b --picture-keys c d")
    project.ok(FEATURES, "--gains-from", fit_of(project)["key"])
    error = project.fails(TRAIN)
    assert "learned from test pictures of sub-01" in error and paths[10].name in error and paths[11].name not in error
