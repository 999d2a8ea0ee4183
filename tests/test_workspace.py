import json
import os
import shutil

import numpy as np
import pytest
from helpers import Project, array, edited, first, manifest
from PIL import Image, ImageOps

TRAIN = "train --subject 3 --epochs 2"


def states(project):
    return {(entry["stage"], entry["key"]): entry for entry in project.json("status")["artifacts"]}


def stale(project):
    return {entry["stage"]: entry["reason"] for entry in states(project).values() if entry["state"] != "current"}


def test_with_nothing_changed_every_stage_is_up_to_date_without_importing_torch(trained):
    trained.ok("run")
    for command in ("preprocess things-eeg", "saliency", "features", TRAIN, "eval", "export-bands", "run", "--help"):
        with trained.start(command, python=["-X", "importtime"]) as process:
            _, log = process.communicate()
        assert process.returncode == 0 and "built in" not in log
        assert ("up to date" in log) == (command != "--help")
        assert not {"torch", "mne", "cv2"} & {line.split("|")[-1].strip() for line in log.splitlines()}


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ("preprocess things-eeg --subject 3 --tmax 0.4", ["epochs", "model"]),
        ("preprocess things-eeg --subject 3 --channels O1 O2", ["epochs", "model"]),
        ("saliency --w0 0.3", ["features", "model", "saliency"]),
        ("features --layer 1", ["features", "features", "model"]),
        ("train --subject 3 --epochs 2 --seed 1", ["model"]),
        ("train --subject 2 --epochs 2", ["model"]),
        ("train --subject 03 --epochs 2 --device cpu", []),
    ],
)
def test_a_setting_reruns_only_what_depends_on_it(trained, change, rebuilt):
    assert sorted(trained.builds(change) + trained.builds(TRAIN)) == rebuilt


@pytest.mark.parametrize("layout", ["raw", "ubp"])
def test_another_release_of_the_same_pictures_never_reruns_clip(trained, simulated, layout):
    trained.ok("preprocess things-eeg --source", simulated(layout))
    assert trained.builds("train --epochs 1") == ["model"]


def test_going_back_to_earlier_settings_builds_nothing(trained):
    trained.ok("preprocess things-eeg --tmax 0.4")
    assert "tmax=0.4" in trained.ok(TRAIN).stderr
    assert trained.builds("preprocess things-eeg") + trained.builds(TRAIN) == []
    assert trained.json("eval")["results"][0]["window"] == [0, 0.248]


def test_eval_follows_the_models_inputs_not_the_current_choices(trained):
    before = trained.json("eval")
    shutil.rmtree(first(trained.workspace, "artifacts/scores/*"))
    trained.ok("preprocess things-eeg --tmax 0.4")
    assert trained.json("eval") == before
    assert "choices have changed" in trained.ok("eval").stderr
    assert stale(trained)["epochs"] == "tmax was 0.25, now 0.4"


def test_a_replaced_picture_is_noticed_and_only_it_is_computed(trained):
    model, path = trained.made(TRAIN), first(trained.data, "training_images/*/*.jpg")
    stamp = path.stat()
    ImageOps.invert(Image.open(path)).save(path, quality=50)
    os.truncate(path, stamp.st_size)  # the same size and date as before
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert set(stale(trained)) == {"pictures", "saliency", "features", "model", "scores"}
    assert path.name in stale(trained)["pictures"]
    assert f"{path.name} changed" in trained.fails("eval")
    assert trained.json("eval --run", model.name)["results"][0]["run"] == model.name
    assert trained.builds("run") == ["bands", "features", "features", "model", "pictures", "saliency", "scores"]
    patched = trained.made("features")
    assert manifest(patched)["info"]["computed"] == 1
    reused = array(patched, "features")
    trained.ok("clean --all --models --orphans --yes")
    np.testing.assert_array_equal(array(trained.made("features"), "features"), reused)


def test_a_changed_recording_is_noticed_but_a_touched_one_is_not(trained):
    path = first(trained.data, "sub-03/*training.npy")
    os.utime(path)
    assert stale(trained) == {}
    with edited(path) as content:
        content["preprocessed_eeg_data"][0] += 1
    assert stale(trained)["epochs"] == f"sub-03/{path.name} changed"
    assert "stale" in trained.fails("export-bands")
    assert trained.builds("run") == ["bands", "epochs", "model", "scores"]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"\0" * path.stat().st_size)])
@pytest.mark.parametrize("part", ["data.zarr/features/0.0.0.0", "manifest.json"])
def test_a_damaged_artifact_is_refused_and_rebuilt(trained, damage, part):
    before = trained.json("eval")["results"]
    shutil.rmtree(first(trained.workspace, "artifacts/scores/*"))
    damage(first(trained.workspace, "artifacts/features/*") / part)
    assert "damaged" in trained.fails("eval")
    assert [entry["stage"] for entry in states(trained).values() if entry["state"] == "damaged"] == ["features"]
    assert trained.json("run")["results"] == before


def test_a_newer_format_is_refused_and_left_alone(trained):
    made = first(trained.workspace, "artifacts/saliency/*")
    (made / "manifest.json").write_text(json.dumps(manifest(made) | {"format_version": 99}))
    for command in ("saliency", "clean --yes"):
        assert "newer caia" in trained.fails(command)
    assert manifest(made)["format_version"] == 99


def test_training_goes_on_without_the_source_files(trained):
    shutil.rmtree(trained.data)
    assert trained.builds("train --subject 2 --epochs 1") == ["model"]
    assert trained.json("eval")["results"][0]["simulated"]
    assert "no longer has its recordings" in trained.fails("train --subject 2 --preset full-second")
    assert "no training_images" in trained.fails("saliency --w0 0.1")


def test_subjects_can_be_preprocessed_and_deleted_one_by_one(trained):
    shutil.rmtree(first(trained.data, "sub-01"))
    trained.ok("preprocess things-eeg")
    assert trained.json(TRAIN, "--loso")["artifacts"][0]["trained_on"] == ["sub-01", "sub-02"]
    assert "leaving out sub-01" in trained.ok("preprocess things-eeg --tmax 0.4").stderr


def test_clean_keeps_what_cannot_be_rebuilt_unless_told(trained):
    def left():
        return sorted(f"{entry['stage']} {entry['label']}".strip() for entry in states(trained).values())

    shutil.rmtree(first(trained.data, "sub-01"))
    shutil.rmtree(trained.data / "images")
    trained.ok("clean --all --models --yes")
    # Recordings cannot be read without their pictures, so every subject's epochs stay.
    assert left() == [*(f"epochs sub-0{n}" for n in "123"), "features", "features", "pictures", "saliency"]
    trained.ok("clean --all --orphans --yes")
    assert left() == []


def test_a_workspace_copied_alone_keeps_the_settings_of_its_file(trained):
    (trained.root / "caia.toml").write_text("[preprocess]\ntmax = 0.5")
    trained.ok("preprocess things-eeg")
    cluster = Project(trained.root / "cluster")
    shutil.copytree(trained.workspace, cluster.workspace)
    for seed in (1, 2):
        assert cluster.builds(TRAIN, "--seed", seed) == ["model"]
        assert cluster.json("eval")["results"][0]["window"] == [0, 0.5]
    (trained.root / "caia.toml").unlink()
    assert trained.builds(TRAIN) == []


def test_a_change_is_noticed_after_the_data_have_moved(trained):
    moved = trained.data.rename(trained.root / "moved")
    assert trained.builds("preprocess things-eeg --source moved") + trained.builds("eval") == []
    shutil.copy(first(moved, "sub-01/*test.npy"), first(moved, "sub-03/*test.npy"))
    assert "sub-03/preprocessed_eeg_test.npy changed" in trained.fails("eval")


def test_the_workspace_can_be_named_in_every_way_from_anywhere(trained, monkeypatch):
    (trained.root / "caia.toml").write_text("[train]\nseed = 5")
    trained.ok("run")
    elsewhere = Project(trained.root / "elsewhere")
    assert elsewhere.builds("run --workspace", trained.workspace) == []
    assert elsewhere.builds("--workspace", trained.workspace, "run") == []
    monkeypatch.setenv("CAIA_WORKSPACE", str(trained.workspace))
    assert elsewhere.json("eval")["results"][0]["seed"] == 5
    assert list(elsewhere.root.iterdir()) == []


def test_sources_are_only_read(trained):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in trained.data.rglob("*")}

    before = snapshot()
    trained.ok("clean --all --models --yes")
    trained.ok("run")
    assert snapshot() == before


def test_a_killed_picture_stage_resumes_to_the_same_result(empty):
    empty.ok("simulate things-eeg data/things-eeg --images 200 --subjects 1 --days 1 --test-showings 1")
    empty.kill_once_there("artifacts/saliency/*.partial/resume/*-0.receipt", "saliency")
    chunk = first(empty.workspace, "*.partial/data.zarr/pair/0.0.0.0.0")
    written = chunk.stat().st_mtime_ns
    resumed = empty.made("saliency")
    assert (resumed / "data.zarr/pair" / chunk.name).stat().st_mtime_ns == written
    assert manifest(resumed)["files"] == manifest(empty.made("saliency --workspace other"))["files"]


def test_commands_started_together_do_shared_work_once(empty, simulated):
    processes = [empty.start("preprocess things-eeg --source", simulated("nice")) for _ in range(4)]
    logs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, logs
    assert sum(log.count("built in") for log in logs) == len(empty.folders()) == 4


def test_status_gives_sizes_and_what_is_missing(trained):
    report = trained.json("status")
    (model,) = [entry for entry in report["artifacts"] if entry["stage"] == "model"]
    assert model["bytes"] == sum(
        path.stat().st_size for path in first(trained.workspace, "model/*").rglob("*") if path.is_file()
    )
    assert [step["stage"] for step in report["missing"]] == ["bands"]
    assert "Not built yet: bands sub-03" in trained.ok("status").stdout


def test_clean_lists_first_and_takes_no_model_unless_told(trained):
    model = trained.made(TRAIN)
    trained.ok("preprocess things-eeg --tmax 0.4")
    before = trained.folders()
    listed = [(entry["stage"], entry["label"]) for entry in trained.json("clean")["artifacts"]]
    assert sorted(listed) == [("epochs", "sub-01"), ("epochs", "sub-02"), ("scores", "sub-03")]
    assert trained.folders() == before
    trained.ok("clean --yes")
    assert len(trained.folders()) == len(before) - 3
    trained.ok("clean --all --yes")
    assert trained.json("eval")["results"][0]["run"] == model.name
    trained.ok("clean --models --yes")
    assert not model.exists()


def test_clean_takes_nothing_when_it_cannot_tell_what_is_needed(trained):
    first(trained.data, "sub-01/*test.npy").write_bytes(b"")
    assert "Cannot tell what is still needed" in trained.fails("clean --yes --models")
