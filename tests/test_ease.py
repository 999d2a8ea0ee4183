import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from command_line import COMMANDS, EVERYTHING, next_command, parse, split_off_command
from helpers import TINY, Project
from travel import GALLERY, TEST
from typer.testing import CliRunner

from caia_cli.main import app

# These need a download, a server or streams, so their own tests check their last lines.
CHECKED_ELSEWHERE = {"demo", "download", "live", "replay", "reconstruct refine"}
SWEEP = """
features = { backbone = "timm:test_vit", weights = "tiny.safetensors" }
train.preset = "ridge"
row = [{ name = "a" }, { name = "b", train.fusion = "saliency" }]
"""


@pytest.fixture(scope="module")
def redrawn(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("redrawn"))
    project.ok("simulate nsd data/nsd --subjects 1", TINY)
    project.ok("reconstruct run --bands 0")
    return project


def narrow_help(name):
    return CliRunner().invoke(app, [*name.split(), "--help"], terminal_width=50).stdout


@pytest.mark.parametrize("name", EVERYTHING)
def test_every_help_has_an_example_on_one_line(name):
    (example,) = re.findall(r"Example: (.*)\n\n", narrow_help(name))
    assert parse(example) in COMMANDS and example.startswith(f"caia {name}")


@pytest.mark.parametrize("group", ["", "reconstruct"])
def test_a_group_lists_each_command_with_a_whole_sentence(group):
    page = CliRunner().invoke(app, [*group.split(), "--help"], terminal_width=78).stdout
    assert re.findall(r"^  ([a-z][a-z-]+)  +[A-Z].*[^.]\.$", page, re.MULTILINE) == list(EVERYTHING[group].commands)


@pytest.mark.parametrize("line", ["caia trian", "caia train --epoch 1", "caia train --preset rigde", "caia decode"])
def test_a_wrong_line_does_not_parse(line):
    with pytest.raises(Exception, match=r"no such|Missing"):
        parse(line)


def test_every_command_ends_by_naming_the_next(exported):
    (exported.root / "two.toml").write_text(SWEEP)
    np.save(exported.root / "scores.npy", np.eye(4))
    np.save(exported.root / "new.npy", np.ones(1000))
    results = "caia-workspace/exports/sweeps/two.json"
    journey = {
        "inspect data/custom": "preprocess custom --source data/custom",
        "preprocess custom": "saliency",
        "saliency": "train --epochs 1",
        "features --backbone timm:test_vit --weights tiny.safetensors": "train --epochs 1",
        "train --epochs 1": "eval --topk 1 5",
        "status": "run",
        "run": "report",
        "status --json": "report",
        "eval --subject 1": "report --subject 1",
        "eval --scores scores.npy": "eval",
        "audit": "report",
        "export-bands": "report",
        "report": "export-model",
        "export-model --out new": "decode new RECORDING --gallery FOLDER",
        f"decode new {TEST} {GALLERY}": f"live new {GALLERY}",
        "sweep two.toml --dry-run --seed 0": "sweep two.toml --seed 0",
        "sweep two.toml": f"report --sweep {results}",
        f"compare {results}": "export-model --run KEY",
        "clean --models": "clean --models --yes",
        "clean --yes": "status",
        f"simulate nsd data/nsd --subjects 1 {TINY}": "reconstruct run nsd --source data/nsd",
        "reconstruct prepare": "reconstruct fit",
        "reconstruct encode": "reconstruct fit",
        "reconstruct fit --bands 0": "reconstruct decode",
        "reconstruct decode": "reconstruct eval",
        "reconstruct run": "reconstruct report",
        "reconstruct eval --subject 1": "reconstruct report --subject 1",
        "reconstruct report": "reconstruct decode --responses FILE",
        "reconstruct decode --responses new.npy --out p": "reconstruct eval --pictures p/unfiltered --truth DIR",
    }
    assert {split_off_command(line.split())[0] for line in journey} == set(COMMANDS) - CHECKED_ELSEWHERE
    assert {line: next_command(exported.ok(line).stderr) for line in journey} == journey


def test_a_hint_keeps_the_workspace(empty, monkeypatch):
    words = ["--workspace", str(empty.root / "other place")]
    hint = next_command(CliRunner().invoke(app, [*words, "clean"]).stderr)
    assert shlex.split(hint) == ["status", *words]
    monkeypatch.setenv("CAIA_WORKSPACE", words[1])
    assert next_command(empty.ok("clean").stderr) == "status"


def test_a_suggested_command_keeps_the_source_the_options_and_the_workspace(empty, simulated):
    shutil.copytree(simulated("nice"), empty.root / "my study")
    empty.ok("preprocess things-eeg --subject 1 --tmax 0.2 --workspace w --source", Path("my study"))
    refusal = empty.fails("train --loso --preset linear --workspace w")
    (line,) = re.findall("'caia ([^']*)', without --subject", refusal)
    made = empty.json(*map(Path, shlex.split(line)))["artifacts"]
    assert [(each["window"][1], each["built"]) for each in made] == [(0.2, False), (0.2, True), (0.2, True)]
    assert "'caia train --workspace w' first" in empty.fails("eval --workspace w")


def test_a_hint_keeps_what_was_chosen_for_the_next_stage(exported):
    exported.ok("saliency --w0 0.5")
    assert next_command(exported.ok("preprocess custom").stderr) == "saliency --w0 0.5"
    assert next_command(exported.ok("saliency --device cpu").stderr) == "train --epochs 1 --device cpu"
    assert next_command(exported.ok("train --epochs 1 --device cpu").stderr) == "eval --topk 1 5 --device cpu"
    exported.ok("eval --topk 1 5 --device cpu")
    assert "--bad-channels O1" in next_command(
        exported.ok("decode caia-model", TEST, GALLERY, "--bad-channels O1").stderr
    )


@pytest.mark.parametrize(
    ("command", "meant"),
    [("run", "run"), ("train", "run"), ("eval", "eval"), ("report", "report"), ("export-model", "decode")],
)
def test_a_workspace_of_reconstructions_points_to_its_own_commands(redrawn, command, meant):
    assert f"'caia reconstruct {meant}" in redrawn.fails(command)
    assert next_command(redrawn.ok("status").stderr) == "reconstruct report"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train", "Start with 'caia preprocess DATASET --source FOLDER'"),
        ("saliency", "Start with 'caia preprocess DATASET --source FOLDER'"),
        ("preprocess nsd", "'caia reconstruct prepare nsd'"),
        ("preprocess folder", "give the path with --source"),
        ("eval --csv folder", "--csv needs a file, not a folder: folder"),
        ("compare file folder", "needs a file, not a folder: folder"),
        ("replay folder", "needs a file, not a folder: folder"),
        ("status --workspace file", "--workspace needs a folder, not a file: file"),
        ("reconstruct report --out page.pdf", "A browser prints it as PDF"),
    ],
)
def test_a_common_slip_gets_advice(empty, command, advice):
    (empty.root / "folder").mkdir()
    (empty.root / "file").touch()
    assert advice in empty.fails(command)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("exp", "export-bands export-model"),
        ("reconstruct re", "refine report"),
        ("train --pres", "--preset"),
        ("train --subject 1 2 --preset r", "ridge"),
        ("saliency --backend ", "fine-grained spectral-residual u2net"),
        ("preprocess things-e", "things-eeg things-eeg1"),
        ("simulate nsd data --layout ", "raw brain-diffuser algonauts"),
        ("download things-eeg --release u", "ubp"),
        ("reconstruct run --loss ", "yardstick poster"),
        ("reconstruct prepare a", "algonauts arrays"),
        ("preprocess custom --source ", ""),  # which leaves the shell to offer files
        ("decode ", ""),
    ],
)
def test_completion_offers(typed, offered):
    asking = {"_CAIA_COMPLETE": "complete_bash", "COMP_WORDS": f"caia {typed}", "COMP_CWORD": str(typed.count(" ") + 1)}
    assert CliRunner().invoke(app, prog_name="caia", env=asking).stdout.split() == offered.split()


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs bash")
def test_bash_completes_without_heavy_imports(tmp_path):
    program = tmp_path / "caia"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -X importtime -m caia_cli "$@"')
    program.chmod(0o755)
    script = CliRunner().invoke(app, prog_name="caia", env={"_CAIA_COMPLETE": "source_bash"}).stdout
    press_tab = 'COMP_WORDS=(caia train --preset f); COMP_CWORD=3; _caia_completion "$0"; echo "${COMPREPLY[@]}"'
    done = subprocess.run(["bash", "-c", script + press_tab, program], capture_output=True, text=True, check=True)
    assert done.stdout == "full-second\n"
    assert "typer" in done.stderr and not re.search(r"\| +(torch|mne|zarr)$", done.stderr, re.MULTILINE)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("command", "stage"), [("preprocess things-eeg", "epochs"), ("train --epochs 1", "model")])
def test_a_terminal_shows_the_time_left_over_all_subjects(trained, command, stage):
    import termios

    shutil.rmtree(trained.workspace / "artifacts" / stage)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    words, shown = [sys.executable, "-m", "caia_cli", *command.split(), "--subject", "1", "2", "3"], b""
    with subprocess.Popen(words, cwd=trained.root, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", buffering=0) as output:  # Linux ends a terminal with an error
            while part := output.read(4096):
                shown += part
    assert process.returncode == 0
    assert re.search(rf"{stage}: .* [12]/3 \[\d\d:\d\d<\d\d:\d\d", shown.decode())
