import shutil

import numpy as np
import pytest
from copy_rates import altered, scene
from helpers import SHARED, Project, array, manifest, needs_shared
from PIL import Image, ImageDraw, ImageOps
from travel import save_tiny_backbone

from stages.datasets.copies import find_copies, sketch
from stages.features.artifact import picture_rows
from stages.pipeline import preparing
from stages.pipeline.afterwards import inputs_of
from stages.reconstruct.prepare import splitting
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.train.data import load_training
from stages.workspace.store import Workspace

TRAIN = "train --preset linear"
COLOURS = ("white", "white", "blue", "blue")


def pairs_among(pictures):
    return set(find_copies(np.stack([sketch(each.convert("RGB")) for each in pictures])))


def photographs():
    return [Image.open(path) for path in sorted(SHARED.glob("photos/*"))[:100]]


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_shared)])
def test_altered_copies_are_found_and_nothing_else(real):
    pictures, random = photographs() if real else list(map(scene, range(100))), np.random.default_rng(0)
    found = pairs_among([*pictures, *(altered(each, random) for each in pictures)])
    assert found <= {(number, number + 100) for number in range(100)} and len(found) >= 95


def test_gratings_shapes_and_objects_on_one_ground_are_no_copies():
    y, x = np.mgrid[-1:1:96j, -1:1:96j]
    waves = (np.sin(f * (x * np.cos(a) + y * np.sin(a)) + p) for f in (12, 14) for a in (0, 1, -1) for p in (0, 2))
    pictures = [Image.fromarray(np.uint8(128 + 100 * each)) for each in waves]
    for number in range(20):
        pictures += [Image.new("RGB", (128, 128), "grey") for _ in range(2)]
        pictures[-1].paste(scene(number).resize((48, 48)), (40, 40))
        ImageDraw.Draw(pictures[-2]).regular_polygon(
            (64, 64, 24 + number // 4 * 5), 3 + number % 2, fill=COLOURS[number % 4]
        )
    assert not pairs_among(pictures)
    assert pairs_among([*pictures, pictures[0].resize((60, 60))]) == {(0, len(pictures))}


@pytest.fixture(scope="module")
def _study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("copied"))
    project.ok("simulate custom data/custom --subjects 1 --images 48 --exemplars 2 --test-images 6 --days 1")
    save_tiny_backbone(project.root)
    project.ok("preprocess custom")
    project.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    return project, project.made(TRAIN).name


@pytest.fixture
def study(_study, empty):
    """A project, its model, and a test, a validation and two fitted pictures of different concepts."""
    shutil.copytree(_study[0].root, empty.root, dirs_exist_ok=True)
    model = empty.workspace / "artifacts/model" / _study[1]
    tested = array(empty.workspace / "artifacts/epochs" / manifest(model)["inputs"]["test"], "test_image")[0]
    learned, concepts = array(model, "learned_image"), array(model, "learned_concept")
    held = np.isin(concepts, manifest(model)["info"]["validation_concepts"])
    return empty, model, str(tested), str(learned[held][0]), *learned[~held][[0, 2]].tolist()


def copy(project, image, onto):
    folder = project.root / "data/custom"
    ImageOps.mirror(Image.open(folder / image).crop((20, 5, 215, 200))).resize((120, 100)).save(folder / onto)


def test_copies_leave_training_and_validation_even_once_the_files_are_gone(study):
    project, before, tested, validated, one, other = study
    copy(project, tested, one)
    copy(project, validated, other)
    project.ok("features --backbone timm:test_vit --weights tiny.safetensors")
    shutil.rmtree(project.root / "data")
    assert "copies of test pictures left out" in project.ok(TRAIN).stdout
    model = project.made(TRAIN)
    assert set(array(before, "learned_image")) - set(array(model, "learned_image")) == {one}
    assert manifest(model)["info"]["copies_left_out"] == 1
    assert project.json("eval")["results"][0]["protocol"] == "zero-shot"

    workspace = Workspace(project.workspace)
    rows = picture_rows(inputs := inputs_of(workspace, workspace.open(model)))
    data = load_training(inputs, rows)
    assert not np.isin(rows.rows_of([validated, other]), data.feature_rows[data.pictures[data.fitted]]).any()


def test_a_score_is_unverified_if_copies_could_not_be_sought(study):
    project = study[0]
    for gone in (project.root / "data", project.workspace / "notes"):
        shutil.rmtree(gone)
    (result,) = project.json("eval")["results"]
    assert result["protocol"] == "unverified" and "copies of test pictures" in result["cautions"][0]


def test_no_fold_learns_from_a_copy_of_its_own_test(study):
    project, _, tested, _, one, _ = study
    copy(project, tested, one)
    models = [project.root / each["path"] for each in project.json(TRAIN, "--folds 6")["artifacts"]]
    epochs = [project.workspace / "artifacts/epochs" / manifest(model)["inputs"]["test"] for model in models]
    testing = [
        model for model, each in zip(models, epochs, strict=True) if {tested, one} & {*array(each, "test_image")}
    ]
    assert len(testing) == 2 and not any({tested, one} & {*array(model, "learned_image")} for model in testing)


def test_a_copy_within_a_concept_is_no_part_of_the_key(study):
    project, before, _, _, one, _ = study
    copy(project, one, one.replace("_01s", "_02s"))
    assert manifest(project.made(TRAIN))["inputs"].keys() == manifest(before)["inputs"].keys()


def save_arrays(project, train, test):
    pictures = np.stack([np.asarray(each.resize((64, 64))) for each in (*train, *test)])
    responses = pictures[:, ::8, ::8].reshape(len(pictures), -1) + np.random.default_rng(0).normal(
        size=(len(pictures), 192)
    )
    sides = {"train": slice(len(train)), "test": slice(len(train), None)}
    arrays = {"fmri": responses, "images": pictures}
    np.savez(
        project.root / "a.npz", **{f"{side}_{name}": arrays[name][sides[side]] for side in sides for name in arrays}
    )


@pytest.mark.parametrize("leaks", [False, True])
def test_what_an_earlier_release_prepared_stands_unless_it_holds_copies(empty, monkeypatch, leaks):
    pictures = [scene(10 * number) for number in range(16)]
    near = altered(pictures[-1], np.random.default_rng(0))
    save_arrays(empty, [near] * leaks + pictures[:12], pictures[12:])
    with monkeypatch.context() as patch:
        patch.setattr(PrepareSettings, "key_for", lambda _, layout: {"layout": layout})
        patch.setattr(splitting, "shared_rows", lambda *sides: [np.zeros(len(each), bool) for each in sides])
        patch.setattr(preparing, "review_of", lambda *_: {})
        earlier = empty.made("reconstruct prepare --source a.npz")
    (empty.root / "a.npz").rename(empty.root / "away")
    assert empty.json("reconstruct run --bands 0")["subjects"][0]["seen_in_training"] == leaks
    (empty.root / "away").rename(empty.root / "a.npz")
    made = empty.made("reconstruct prepare --source a.npz")
    assert (made != earlier) == leaks and len(array(made, "train_image")) == 12
