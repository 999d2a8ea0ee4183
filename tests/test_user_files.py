"""No command loses a file of the user's, or work that cannot be done again."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import first, manifest
from travel import GALLERY, SIMULATE, TEST, TRAIN, lab_with_model

from stages.errors import CaiaError
from stages.workspace.outputs import Outputs

DECODE = f"decode caia-model {TEST} {GALLERY}"
FIXTURE = Path(__file__).with_name("fixtures") / "format-2"


def contents(project):
    files = (path for path in project.root.rglob("*") if path.is_file() and project.workspace not in path.parents)
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("command", "mine"),
    [
        ("eval --csv s.csv --confusions", "s-confusions.csv"),
        ("eval --csv s.csv --ranks r.csv", "r.csv"),
        ("export-bands --out .", "bands.csv"),
        ("export-model --out w", "w/weights.safetensors"),
        ("report --out .", "report.html"),
        ("report --out page.html", "page-files/index.json"),
        ("sweep paper.toml --out .", "paper.tex"),
        ("demo --out .", "report.html"),
        (f"{DECODE} --scores s.npy", "s.npy"),
        ("reconstruct eval --csv s.csv", "s.csv"),
        ("reconstruct report --out r.html", "r.html"),
    ],
)
def test_a_file_of_the_users_stops_the_command_before_any_work(exported, command, mine):
    (exported.root / "paper.toml").touch()
    (exported.root / mine).parent.mkdir(exist_ok=True)
    (exported.root / mine).write_text("my own work")
    before = contents(exported), exported.folders()
    assert f"{Path(mine)} is a file that caia did not write" in exported.fails(command)
    assert (contents(exported), exported.folders()) == before


def test_only_an_unchanged_result_is_replaced_without_being_told(exported):
    scores = exported.root / "s.csv"
    exported.ok("eval --csv s.csv")
    exported.ok("eval --csv s.csv --topk 3")
    scores.write_text(edited := scores.read_text() + "my note")
    assert "top3" in edited and "has changed since" in exported.fails("eval --csv s.csv")
    assert scores.read_text() == edited
    exported.ok("eval --csv s.csv --overwrite")
    assert "my note" not in scores.read_text()
    assert "both be written" in exported.fails("eval --csv a.csv --ranks ./A.csv")


def test_an_input_is_never_replaced_under_any_name(exported):
    table = exported.root / "data/custom/sub-01/day1_test.csv"
    os.link(table, exported.root / "hard.csv")
    (exported.root / "soft.csv").symlink_to(table)
    (exported.root / "linked").symlink_to(table.parent)
    np.save(exported.root / "m.npy", np.eye(3))
    before = contents(exported)
    for command in (
        *(f"eval --csv {name}" for name in ("hard.csv", "soft.csv", "linked/day1_test.csv", TEST)),
        "eval --csv new/../hard.csv",
        "eval --scores m.npy --csv m.npy",
        f"{DECODE} --csv caia-model/model.json",
        f"{DECODE} --scores {first(exported.root / 'gallery', '*.jpg').relative_to(exported.root)}",
    ):
        assert "inputs" in exported.fails(command, "--overwrite")
    assert "workspace's own" in exported.fails("eval --overwrite --csv caia-workspace/choices.json")
    assert contents(exported) == before


def test_a_refused_file_leaves_the_others_unwritten_and_an_edited_one_is_never_outdated(tmp_path):
    Outputs().write(tmp_path, {"a": b"1", "b": b"1", "c": b"1"})
    (tmp_path / "b").write_bytes(b"mine")
    with pytest.raises(CaiaError, match="has changed"):
        Outputs().write(tmp_path, {"a": b"2", "b": b"2"})
    Outputs().write(tmp_path, {"d": b"2"}, outdated="bc")
    assert {path.name: path.read_bytes() for path in tmp_path.glob("?")} == {"a": b"1", "b": b"mine", "d": b"2"}


def test_the_export_of_another_model_is_not_replaced(exported):
    for command in ("export-model", "export-bands --out b", "train --epochs 1 --seed 1"):
        exported.ok(command)
    before = contents(exported)
    for command in ("export-model", "export-bands --out b"):
        assert "another model" in exported.fails(command)
    assert contents(exported) == before
    (model,) = exported.json("export-model --overwrite")["models"]
    assert json.loads((exported.root / "caia-model/model.json").read_text())["run"] == model["run"]


def test_the_workspace_may_be_a_folder_of_the_users(empty, simulated):
    mine = ["digests.json", "notes/a.json", ".gitignore", "artifacts/model/0123456789abcdef/manifest.json"]
    for name in (*mine, "choices.json"):
        (empty.root / name).parent.mkdir(parents=True, exist_ok=True)
        (empty.root / name).write_text('{"mine": 1}')
    preprocess = "preprocess things-eeg --subject 1 --workspace . --source", simulated("nice")
    assert "choose another --workspace" in empty.fails(*preprocess)
    (empty.root / "choices.json").rename(empty.root / "kept.json")
    empty.ok(*preprocess)
    empty.ok("clean --all --models --orphans --yes --workspace .")
    assert {(empty.root / name).read_text() for name in (*mine, "kept.json")} == {'{"mine": 1}'}
    assert not list(empty.root.glob("artifacts/epochs/*"))


@pytest.mark.parametrize("loss", ["data/custom", TEST, "data/custom/pictures", "replaced"])
def test_clean_keeps_a_study_whose_sources_are_gone_and_no_other(exported, loss):
    pilot = exported.folders()
    exported.ok(SIMULATE.replace("data/custom", "main"), "--seed 1 --images 24")
    stale = exported.made("preprocess custom --source main --tmax 0.2")
    exported.ok("preprocess custom --source main")
    if loss == "replaced":
        shutil.copytree(exported.root / "main", exported.root / "data/custom", dirs_exist_ok=True)
    else:
        (os.unlink if loss == TEST else shutil.rmtree)(exported.root / loss)
    exported.ok("clean --yes")
    assert not stale.exists()
    assert {path.parent.name for path in pilot - exported.folders()} <= ({"saliency"} if loss == TEST else set())


def test_a_deleted_study_is_usable_after_a_switch_to_another_and_back(exported):
    run = exported.json("eval")["results"][0]["run"]
    exported.ok(SIMULATE.replace("data/custom", "main"), "--seed 1 --images 24")
    shutil.rmtree(exported.root / "data")
    exported.ok("preprocess custom --source main")
    assert exported.json("eval")["results"][0]["run"] == run
    exported.ok("clean --all --yes")
    assert exported.builds("preprocess custom") + exported.builds("train --epochs 1") == []
    (exported.workspace / "choices.json").unlink()  # the artifacts alone know where they came from
    assert exported.builds("preprocess custom") == []
    assert exported.builds("features --backbone timm:test_vit --weights tiny.safetensors") == []


def test_a_workspace_of_the_first_release_survives_a_switch_too(empty, simulated):
    shutil.copytree(FIXTURE, empty.root, dirs_exist_ok=True)
    stored = empty.folders()
    empty.ok("preprocess things-eeg --subject 1 --source", simulated("nice"))
    np.savez(
        empty.root / "a.npz",
        responses=np.random.default_rng(0).random((40, 9)),
        pictures=np.arange(40 * 64).reshape(40, 8, 8) % 251,
    )
    empty.ok("reconstruct prepare --source a.npz")
    empty.ok("clean --all --yes")
    assert stored <= empty.folders()
    assert (
        empty.builds("preprocess custom --channels all") + empty.builds("reconstruct prepare --source data/nsd") == []
    )
    assert empty.builds("reconstruct decode") == []


@pytest.mark.parametrize("gone", ["data", TRAIN])
def test_a_model_is_exported_once_its_recordings_are_deleted(exported, gone):
    shutil.copy(exported.root / TEST, exported.root / "new_raw.fif")
    shutil.rmtree(exported.workspace / "artifacts/portable")
    (os.unlink if gone == TRAIN else shutil.rmtree)(exported.root / gone)
    # With one run of two left, the model is out of date, and must be named.
    exported.ok("export-model --out later", *(["--run", first(exported.workspace, "model/*").name] * (gone == TRAIN)))
    before, after = (json.loads((exported.root / name / "model.json").read_text()) for name in ("caia-model", "later"))
    sizes = [card["signal"].pop("typical_size") for card in (before, after)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)
    assert (after["signal"], after["files"]) == (before["signal"], before["files"])
    events = [exported.json("decode", name, "new_raw.fif", GALLERY)["events"] for name in ("caia-model", "later")]
    best = [[event["top"][0]["score"] for event in each if "top" in event] for each in events]
    assert best[0] == best[1] != []


def test_published_epochs_are_exported_alike_without_their_files(trained):
    (before,) = trained.json("export-model")["models"]
    shutil.rmtree(trained.workspace / "artifacts/portable")
    shutil.rmtree(trained.data)
    (after,) = trained.json("export-model")["models"]
    assert after["signal"] == before["signal"] | {"typical_size": pytest.approx(before["signal"]["typical_size"], 0.1)}


def test_headers_that_outlive_their_samples_do_not_stop_an_export(empty):
    project = lab_with_model(empty.root, "brainvision")
    shutil.rmtree(project.workspace / "artifacts/portable")
    for path in list(project.root.glob("data/custom/*/*.eeg")):
        path.unlink()
    assert project.builds("export-model --out later") == ["portable"]
    assert project.builds("train --epochs 1") == []


def test_the_methods_name_every_term_of_the_loss_and_only_steps_that_ran(exported):
    from stages.pipeline import reporting
    from stages.pipeline.choices import Choices
    from stages.report.methods import methods
    from stages.workspace.store import Workspace

    def paragraph(options):
        key, workspace = manifest(exported.made("train --epochs 1", options))["key"], Workspace(exported.workspace)
        return methods(reporting._runs(workspace, Choices(workspace), [workspace.get(key)])).paragraphs[0]

    usual, plain, linear = map(paragraph, ["", "--no-bands --boundary-weight 0", "--decoder linear --fusion linear"])
    assert "the entropy of the band weights (weight 0.01)" in usual and "boundary loss" in usual
    assert "the 200 ms before picture onset" in usual and "each recording day from training trials only" in usual
    assert "entropy" not in plain and "boundary" not in plain and "contrastive" in plain
    assert "closed-form" in linear and not any(word in linear for word in ("network", "AdamW", "blended"))
