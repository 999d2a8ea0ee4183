"""Every caia command in the README and under docs/ is parsed, and each one in a block is run if it can be."""

import re
import shutil
from collections import UserString
from pathlib import Path

import lab_recording
import numpy as np
import pytest
from command_line import check_names, next_command, parse, words_of
from helpers import TINY, Project
from pictured import save_pairs, scenes
from scipy.io import savemat
from travel import save_tiny_backbone

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
ONLY_PARSED = {
    "a download": r"^caia (demo|download|reconstruct refine)|--download|--backbone",
    "RN50, with which test_shortcuts.py runs them": "^caia features --(precision int8|size)",
    "a cluster": "--scheduler",
    "a second terminal": r"^caia (live|replay)",
    "a shell": "-completion",
}
SETTINGS = "[features]\nbackbone = 'timm:test_vit'\nweights = 'tiny.safetensors'\n[train]\nepochs = 1\nensemble = 1"
PRESETS = "--row ridge default best --subject 1 2 3 --seed 0 --set train.epochs=1 train.ensemble=1"
PRESETS += " features.backbone=timm:test_vit features.weights=tiny.safetensors"


def commands_on(page):
    blocks = "\n".join(BLOCK.findall(PAGES[page].read_text(encoding="utf-8"))).replace("\\\n", "")
    return re.findall(r"(?:^ *|^\$ |&& )(?:\.venv/bin/)?(caia .*?)(?= &&|$)", blocks, re.MULTILINE)


def runnable_on(page):
    return [line for line in commands_on(page) if not re.search("|".join(ONLY_PARSED.values()), line)]


def save_users_files(root):
    """Stand-ins for the files that the pages expect a reader to bring."""
    pictures, responses = scenes(30), np.random.default_rng(0).normal(size=(30, 1000))
    save_pairs(root, pictures[::-1], pictures)
    shutil.copytree(root / "seen", root / "stimuli")
    np.save(root / "betas.npy", responses)
    np.save(root / "today.npy", responses[:2])
    np.savez(root / "study.npz", a=responses[:24], b=responses[24:], c=pictures[:24], d=pictures[24:])
    savemat(root / "digit69_28x28.mat", {"fmri": responses, "stim": pictures})


@pytest.fixture(scope="module")
def reader(tmp_path_factory, simulated):
    """The folder of a reader who has data, models and a sweep, and what to put for KEY."""
    project = Project(tmp_path_factory.mktemp("reader")).with_data(simulated("nice"))
    save_tiny_backbone(project.root)
    save_users_files(project.root)
    shutil.copytree(ROOT / "examples", project.root / "examples")
    (project.root / "caia.toml").write_text(SETTINGS)
    project.ok("simulate nsd data/nsd --subjects 1", TINY)
    project.ok("reconstruct prepare")
    keys = {"--gains-from KEY": f"--gains-from {project.made('reconstruct fit').name}"}
    results = project.json("sweep examples/tables/presets.toml", PRESETS)["results"]
    shutil.copy(project.workspace / "exports/sweeps/presets.json", project.root)
    for name, row in {"ridge": "ridge", "mine": "default"}.items():
        keys[f"{name}=KEY,KEY,KEY"] = f"{name}={','.join(each['run'] for each in results if each['row'] == row)}"
    project.ok("train")
    yield project, keys
    shutil.rmtree(project.root)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_on_the_page_exists(page):
    for line in commands_on(page):
        parse(line)
    prose = BLOCK.sub("", PAGES[page].read_text(encoding="utf-8"))
    for mention in re.findall(r"`(caia\s[^`]+)`", prose):
        check_names(mention)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable_on(page)])
def test_every_command_on_the_page_runs(reader, empty, page):
    (project, keys), lines = reader, runnable_on(page)
    shutil.copytree(project.root, empty.root, dirs_exist_ok=True)
    if lines[0].startswith("caia simulate"):  # such a page must need no earlier choice or training
        (empty.workspace / "choices.json").unlink()
        for origins in list(empty.workspace.glob("artifacts/epochs/*/origins")):
            shutil.rmtree(origins)
    for line in lines:
        for placeholder, filled in keys.items():
            line = line.replace(placeholder, filled)
        words = words_of(line)
        if words[0] == "simulate":
            shutil.rmtree(empty.root / words[2], ignore_errors=True)
            words += TINY.split()
        result = empty.ok(*map(UserString, words))  # which are not split at spaces
        assert "--help" in words or next_command(result.stderr)


def test_the_readme_shows_its_commands_and_links_every_page():
    assert commands_on("README.md")[0] == "caia demo" and "caia train --subject 3" in runnable_on("README.md")
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES["README.md"].read_text(encoding="utf-8")))
    assert linked >= set(PAGES) - {"README.md"}


def test_the_worked_example_ends_with_a_score(empty):
    lab_recording.make_stand_in(empty.root, 120)
    save_tiny_backbone(empty.root)
    (empty.root / "caia.toml").write_text(SETTINGS)
    for step in lab_recording.STEPS:
        result = empty.ok(step)
    assert "zero-shot, within-subject, 12 candidates, SIMULATED" in result.stdout


def test_the_example_settings_are_used(empty, simulated):
    shutil.copy(ROOT / "examples/caia.toml", empty.with_data(simulated("raw")).root)
    (epochs,) = empty.json("preprocess things-eeg")["artifacts"]
    assert (epochs["window"], epochs["whitener"]) == ([0, 0.5], "training trials, 8 channels")
