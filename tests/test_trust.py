"""Kills, crowds, damage, full disks and other systems. None may give a wrong score."""

import errno
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import fuzz_readers
import kill_trial
import numpy as np
import pytest
from helpers import first, manifest

from stages.datasets.catalogue import Catalogue
from stages.errors import CaiaError
from stages.workspace import digests, files, store
from stages.workspace.arrays import Layout, open_array
from stages.workspace.blocks import Blocks
from stages.workspace.store import Workspace

FIXTURE = Path(__file__).with_name("fixtures") / "format-1"
PREPROCESS, SALIENCY, FEATURES, *_, PREPARE, ENCODE, FIT, DECODE = kill_trial.COMMANDS
TRAIN = "train --epochs 3 --picture-map none --fusion centre"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def old(empty):
    """A finished project without its sources."""
    shutil.copytree(FIXTURE, empty.root, dirs_exist_ok=True)
    return empty


@pytest.fixture(scope="module")
def _killed_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("killed")
    kills = dict.fromkeys([PREPROCESS, SALIENCY, FEATURES, TRAIN, "eval", PREPARE], 1)
    yield root, list(kill_trial.trial(root, kills, seed=0))
    shutil.rmtree(root)


@pytest.fixture
def lab(_killed_once, empty):
    """A finished project with its sources."""
    shutil.copytree(_killed_once[0] / "my étude", empty.root, dirs_exist_ok=True)
    return empty


def stage(project, name):
    return first(project.workspace, f"artifacts/{name}/*")


def hashes(project):
    return {folder.parent.name: manifest(folder)["files"] for folder in sorted(project.folders())}


def flip_a_bit(path):
    content, stamp = bytearray(path.read_bytes()), path.stat()
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))


def test_a_rerun_after_a_kill_equals_an_uninterrupted_run(_killed_once):
    assert [differing for _, _, differing in _killed_once[1]] == [[]] * 6


def test_eight_commands_at_once_do_shared_work_once(lab):
    expected = hashes(lab)
    for name in ("epochs", "features", "model", "scores", "prepared"):
        shutil.rmtree(stage(lab, name))
    commands = [TRAIN, TRAIN, FEATURES, PREPROCESS, PREPARE, PREPARE, "status", "clean --yes"]
    running = [kill_trial.Running(lab.root, each, lab.root / f"{number}.log") for number, each in enumerate(commands)]
    *others, (code, cleaning) = [each.finish() for each in running]
    assert [code for code, _ in others] == [0] * 7, others
    assert code == 0 or "Clean when it has finished" in cleaning
    built = Counter(line.split()[0].rstrip(":") for _, log in others for line in log.splitlines() if "built in" in line)
    assert built == {"epochs": 1, "features": 1, "model": 1, "prepared": 1}
    assert lab.builds("eval") == ["scores"]
    assert hashes(lab) == expected


def test_clean_takes_nothing_from_under_a_running_command(old):
    (old.workspace / "artifacts/model/0123456789abcdef.partial").mkdir()
    before = old.folders()
    with Workspace(old.workspace).lock("0123456789abcdef"):
        assert "Another command is building model" in old.run("clean --all --orphans --yes").stderr
    assert old.folders() == before


def test_a_chunk_deleted_after_the_check_is_never_read_as_zeros(old):
    features = open_array(Workspace(old.workspace).open(stage(old, "features")).path, "features")
    first(stage(old, "features"), "features/0.*").unlink()
    with pytest.raises(CaiaError, match="deleted while it was in use"):
        features[:]


@pytest.mark.parametrize(
    ("name", "command", "made"),
    [("features", "eval", "scores"), ("epochs", "eval", "scores"), ("fit", "reconstruct decode", "redrawn")],
)
def test_damage_that_leaves_size_and_times_alone_is_found(old, monkeypatch, name, command, made):
    monkeypatch.setattr(digests, "_stamp", lambda stat: [stat.st_size, stat.st_mtime_ns])  # as on Windows
    monkeypatch.setattr(digests, "SETTLE_NS", 0)
    monkeypatch.setattr(store, "SMALL", 0)
    old.ok("status")
    whole = hashes(old)[name]
    shutil.rmtree(stage(old, made))
    flip_a_bit(max(stage(old, name).glob("data.zarr/*/0*"), key=os.path.getsize))
    if name == "fit":  # its inputs are still there
        assert old.builds(command) == ["fit", "redrawn"] and hashes(old)[name].keys() == whole.keys()
    else:
        assert "has changed" in old.fails(command)
        assert {each["stage"] for each in old.json("status")["artifacts"] if each["state"] == "damaged"} == {name}


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored["info"].update(simulated=False),
        lambda stored: stored["info"]["architecture"].update(rate=100.0),
        lambda stored: stored["files"].pop("weights.safetensors"),
        lambda stored: stored["inputs"].update(test=stored["inputs"]["features"]),
        lambda stored: stored.pop("checksum"),
    ],
)
def test_an_altered_manifest_that_still_parses_is_refused(old, change):
    change(stored := manifest(stage(old, "model")))
    (stage(old, "model") / "manifest.json").write_text(json.dumps(stored))
    assert "its manifest has changed" in old.fails("eval")


def test_extra_files_and_damaged_caches_change_no_score(old):
    before, model = old.json("eval"), stage(old, "model")
    (model / "manifest.json").write_text(json.dumps(manifest(model), sort_keys=True, indent=4).replace("\n", "\r\n"))
    shutil.copy(stage(old, "epochs") / "manifest.json", model / "manifest (conflicted copy).json")
    (model / ".DS_Store").touch()
    for copy in ("0123456789abcdef", f"{model.name} copy"):
        shutil.copytree(model, model.with_name(copy))
    (old.workspace / "digests.json").write_text("[1]")
    assert old.json("eval") == before
    assert "belongs to another artifact" in old.run("eval --run 0123456789abcdef").stderr


def test_an_altered_note_is_worked_out_again(lab):
    notes = {path: path.read_bytes() for path in lab.workspace.glob("notes/*") if b"scene" in path.read_bytes()}
    for path, content in notes.items():
        path.write_bytes(content.replace(b"scene00001", b"scene00002"))
    assert lab.builds(TRAIN) == []
    assert notes and {path: path.read_bytes() for path in notes} == notes


def interrupted(project, monkeypatch, command, name):
    """The unfinished folder of a command that was stopped just before its end."""

    def stop(*_):
        raise KeyboardInterrupt

    shutil.rmtree(stage(project, name))
    with monkeypatch.context() as patch:
        patch.setattr(store, "_describe", stop)
        assert project.run(command).exit_code
    return stage(project, name)


@pytest.mark.parametrize(
    ("command", "name", "parts"),
    [(FEATURES, "features", ["features/0.*"]), (PREPARE, "prepared", ["train_small/1.*", "test_full/.zarray"])],
)
@pytest.mark.parametrize("damage", [os.unlink, flip_a_bit])
def test_damage_to_unfinished_work_is_redone(lab, monkeypatch, command, name, parts, damage):
    expected = hashes(lab)
    partial = interrupted(lab, monkeypatch, command, name)
    for part in [*parts, ".zgroup", *(["*.betas", "train_small-64.receipt"] if name == "prepared" else [])]:
        damage(first(partial, part))
    (first(partial, ".zarray").parent / "0.abc.partial").touch()  # what a kill leaves of a chunk
    assert "resuming" in lab.ok(command).stderr
    assert hashes(lab) == expected


def test_a_damaged_checkpoint_is_not_trained_on(lab, monkeypatch):
    monkeypatch.setattr("stages.train.fitting.CHECKPOINT_SECONDS", 0)
    expected = hashes(lab)
    flip_a_bit(first(interrupted(lab, monkeypatch, TRAIN, "model"), "checkpoint-*"))
    assert "from epoch 1:" in lab.ok(TRAIN).stderr
    assert hashes(lab) == expected


def test_blocks_of_another_recipe_are_dropped(tmp_path):
    def blocks(recipe):
        return Blocks(tmp_path, 4, {"rows": Layout((), "u1")}, 2, recipe)

    blocks("float32").write(2, {"rows": np.ones(2)}, fresh=2)
    assert [blocks("float32").stored(start) for start in (0, 2)] == [None, {"fresh": 2}]
    assert blocks("bfloat16").stored(2) is None


def test_an_altered_card_is_refused_and_exporting_again_repairs_it(lab):
    lab.ok("export-model")
    card = lab.root / "caia-model/model.json"
    stored = json.loads(whole := card.read_bytes())
    stored["signal"]["inputs"].reverse()
    for content in (json.dumps(stored).encode(), whole[:100]):
        card.write_bytes(content)
        assert "model.json is damaged" in lab.fails("decode caia-model trials.npy --gallery data")
    lab.ok("export-model --overwrite")
    assert card.read_bytes() == whole


@pytest.mark.parametrize(("name", "command"), [("fit", "reconstruct decode"), ("portable", "export-model")])
def test_a_newer_format_is_refused_in_the_later_stages(old, name, command):
    shutil.rmtree(stage(old, "redrawn"))
    newer = json.dumps(manifest(stage(old, name)) | {"format_version": 99})
    (stage(old, name) / "manifest.json").write_text(newer)
    assert "newer caia" in old.fails(command)
    assert (stage(old, name) / "manifest.json").read_text() == newer


def test_clean_keeps_the_caches_that_cannot_be_made_again(lab):
    for command in ("audit", "eval --repetitions 1", "export-model"):
        lab.run(command)
    caches = {"trials", "prestimulus", "portable", "prepared"}
    shutil.rmtree(lab.root / "data/nsd")
    for gone in ("data/custom/pictures", "data"):
        shutil.rmtree(lab.root / gone)
        lab.ok("clean --all --yes")
        assert caches <= hashes(lab).keys()
    lab.ok("clean --all --orphans --yes")
    assert not caches & hashes(lab).keys()


@linux
@pytest.mark.parametrize(
    ("command", "name"), [(PREPROCESS, "epochs"), (FEATURES, "features"), (TRAIN, "model"), (PREPARE, "prepared")]
)
def test_a_full_disk_gives_one_line_and_the_rerun_is_whole(lab, command, name):
    import resource

    expected, before = hashes(lab), resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = max(path.stat().st_size for path in stage(lab, name).rglob("*"))
    shutil.rmtree(stage(lab, name))
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, before[1]))  # Python ignores the signal, so writes fail
    try:
        result = lab.run(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert result.exit_code == 1 and result.stderr.splitlines()[-1].startswith(f"error: {os.strerror(errno.EFBIG)}")
    assert lab.builds(command) == [name]
    assert hashes(lab) == expected


@linux
def test_the_main_job_runs_by_the_rules_of_windows_on_read_only_sources(lab, monkeypatch):
    def in_use(path):
        name = os.path.abspath(path)
        held = []
        for each in os.listdir("/proc/self/fd"):
            with suppress(FileNotFoundError):
                held.append(os.readlink(f"/proc/self/fd/{each}"))
        return any(f"{each}/".startswith(f"{name}/") for each in held if not each.endswith(".lock"))

    def strict(real, refuses):
        def call(*paths, **options):
            if not options and (refuses(*paths) or any(map(in_use, paths))):
                pytest.fail(f"Windows would refuse {real.__name__}{paths}")
            return real(*paths, **options)

        return call

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in (lab.root / "data").rglob("*")}

    expected, sources = hashes(lab), snapshot()
    shutil.rmtree(lab.workspace)
    for path in (path for path in sources if path.is_file()):
        path.chmod(0o444)
    for name in "fork pread pwrite sched_getaffinity getpgid killpg wait4 statvfs symlink link mkfifo nice".split():  # noqa: SIM905
        monkeypatch.delattr(os, name)
    monkeypatch.setattr(os, "rename", strict(os.rename, lambda _, target: os.path.exists(target)))
    monkeypatch.setattr(os, "replace", strict(os.replace, lambda _, target: os.path.isdir(target)))
    monkeypatch.setattr(os, "unlink", strict(os.unlink, lambda _: False))
    for command in (PREPROCESS, SALIENCY, FEATURES, TRAIN, "eval", "export-model", PREPARE, ENCODE, FIT, DECODE):
        lab.ok(command)
    monkeypatch.undo()
    assert {name: hashes(lab)[name] for name in expected} == expected
    assert snapshot() == sources


def test_a_file_that_another_program_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def busy(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", busy)
    files.write_json(tmp_path / "a.json", 1)
    assert files.read_json(tmp_path / "a.json") == 1


@linux
def test_accented_names_are_found_under_an_ascii_locale(lab):
    for path in list(lab.root.glob("data/custom/pictures/*/*.jpg")):
        path.rename(path.with_name(path.name.replace("scene", "scène猫")))
    for folder in list(lab.root.glob("data/custom/pictures/*")):
        folder.rename(folder.with_name(folder.name.replace("scene", "scène猫")))
    for table in lab.root.glob("data/custom/*/*.csv"):
        table.write_text(table.read_text().replace("scene", "scène猫"), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "caia_cli", *PREPROCESS.split(), "--workspace", "résultats"],
        cwd=lab.root,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert lab.builds(PREPROCESS, "--workspace résultats") == []


@linux
def test_a_name_that_an_archive_left_in_the_encoding_of_windows_is_found(tmp_path):
    (tmp_path / os.fsdecode("café.jpg".encode("cp1252"))).touch()
    assert Catalogue(tmp_path).find(["café.jpg"])["café.jpg"][0] == "café.jpg"


@pytest.mark.parametrize("reader", fuzz_readers.READERS, ids=lambda reader: reader.__name__)
def test_a_mutated_file_is_read_or_refused(reader):
    outcomes = fuzz_readers.fuzz(reader, 25, 0, kill_trial.processes())
    assert outcomes.keys() <= {"read", "refused"} and outcomes["refused"]
