import re
import shutil
from pathlib import Path

from helpers import TINY

ROOT = Path(__file__).parents[1]


def test_every_command_in_the_guide_runs(empty):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(encoding="utf-8"), re.DOTALL)
    commands = [line.removeprefix("caia ") for block in blocks for line in block.splitlines()]
    assert len(commands) > 15
    (empty.root / "caia.toml").write_text("[train]\nepochs = 1")
    for command in commands:
        empty.ok(command, TINY if command.startswith("simulate") else "")


def test_the_example_settings_are_used(empty, simulated):
    shutil.copy(ROOT / "examples/caia.toml", empty.with_data(simulated("raw")).root)
    (epochs,) = empty.json("preprocess things-eeg")["artifacts"]
    assert (epochs["window"], epochs["whitener"]) == ([0, 0.5], "training trials, 8 channels")
