import re
import shutil
from pathlib import Path

import lab_recording
import pytest
from helpers import TINY

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["guide.md", "data.md", "presets.md", "scores.md", "decode.md"])
def test_every_command_on_the_page_runs(empty, page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    commands = [line.removeprefix("caia ") for block in blocks for line in block.splitlines()]
    assert len(commands) > 2
    (empty.root / "caia.toml").write_text("[train]\nepochs = 1")
    for command in commands:
        empty.ok(command, TINY if command.startswith("simulate") else "")


def test_the_worked_example_ends_with_a_score(empty):
    lab_recording.make_stand_in(empty.root, 120)
    for step in lab_recording.STEPS:
        result = empty.ok(step, "--epochs 1" if step == "train" else "")
    assert "zero-shot, within-subject, 12 candidates, SIMULATED" in result.stdout


def test_the_example_settings_are_used(empty, simulated):
    shutil.copy(ROOT / "examples/caia.toml", empty.with_data(simulated("raw")).root)
    (epochs,) = empty.json("preprocess things-eeg")["artifacts"]
    assert (epochs["window"], epochs["whitener"]) == ([0, 0.5], "training trials, 8 channels")
