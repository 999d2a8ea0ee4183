"""Users find their stored work by its key. `fixtures/keys.json` has those of the first release: never rewrite it."""

import json
import shutil
from pathlib import Path

import pytest
from pydantic import create_model

from stages.pipeline import afterwards, config
from stages.pipeline.auditing import Audit
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan
from stages.pipeline.redrawing import Redrawing
from stages.pipeline.refining import ENCODERS, Refining
from stages.portable.export import _portable_step
from stages.workspace.store import Workspace

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = json.loads((FIXTURES / "keys.json").read_bytes())
PRESETS = ("paper", "ubp", "nice", "atm", "ridge")
REPORTED = {"audit": "9ba0804111eb9a48", "internals": "1b2daa3bc27467b9", "removal": "006b852d84cf6bc1"}


@pytest.fixture
def workspace(empty):
    shutil.copytree(FIXTURES / "format-1", empty.root, dirs_exist_ok=True)
    return Workspace(empty.workspace)


def training_keys(workspace, earlier):
    """`earlier` has each stage's later settings at their old values."""
    keys = {}
    runs = {name: {"train": {"preset": name}} for name in PRESETS} | {
        "default": earlier,
        "joint": earlier | {"train": earlier["train"] | {"joint": True}},
        "cleaned": earlier | {"preprocess": {"lowpass": 40, "channels": "O1 Oz"}, "saliency": {"w0": 0.3}},
        "shortcuts": earlier | {"features": earlier["features"] | {"size": 112, "gains": "1 0"}},
    }
    for name, pins in runs.items():
        choices = Choices(workspace, use_config=False)
        choices.seen.recordings["sub-02"] = choices.seen.recordings["sub-01"]
        for stage in ("saliency", "features", "train"):
            choices.choose(stage, {})
        both = {"preprocess": pins.get("preprocess", {}) | {"subject": "1 2"}}
        plan = Plan(workspace, choices.pinned(pins | both)).for_training()
        plan._viewers = []
        keys |= {f"{name}: {step.title}": step.key for step in plan.model("sub-01").with_inputs()}
    return keys


def later_keys(workspace):
    choices, model = Choices(workspace, use_config=False), workspace.get("5b3001ded584a1cf")
    audit, redrawing = Audit(workspace, choices, model, 1), Redrawing(workspace, choices)
    refining = Refining(redrawing)
    refining._digests = {part: part for parts in ENCODERS.values() for part in parts}
    steps = [
        *afterwards.after_training(workspace, model),
        afterwards.repetitions_step(workspace, choices, model, None),
        audit._before_onset,
        audit._thumbnails,
        _portable_step(workspace, choices, model, None),
        redrawing.scored("sub-01", False),
        refining.refined("sub-01"),
    ]
    return {each.title: each.key for step in steps for each in step.with_inputs()}


def all_keys(workspace):
    earlier = {stage: dict(config.SECTIONS[stage].EARLIER) for stage in ("features", "train")}
    earlier["features"] |= {"layer": "middle"}  # and the defaults that have changed
    earlier["train"] |= {"regions": "mean"}
    return training_keys(workspace, earlier) | later_keys(workspace)


def test_every_stage_has_its_released_key(workspace):
    assert all_keys(workspace) == RELEASED


@pytest.mark.parametrize("stage", config.SECTIONS)
def test_a_later_setting_counts_only_away_from_its_old_value(stage):
    released = config.SECTIONS[stage]
    later = create_model("Later", __base__=released, added=(int, 1), changed=(int, 2))
    later.EARLIER = {**released.EARLIER, "changed": 0}
    expected = released().keyed(released.FORMAT_1)
    assert later(changed=0).keyed(released.FORMAT_1) == expected
    assert later(added=3).keyed(released.FORMAT_1) == expected | {"added": 3, "changed": 2}


def test_a_new_setting_in_every_stage_changes_no_key(workspace, monkeypatch):
    for settings in config.SECTIONS.values():
        added = create_model("Added", added=(int, 1)).model_fields
        monkeypatch.setattr(settings, "__pydantic_fields__", settings.model_fields | added)
        monkeypatch.setattr(settings, "added", 1, raising=False)
    assert all_keys(workspace) == RELEASED


def test_the_report_on_a_released_model_has_its_released_keys(empty, workspace):
    empty.ok("report")
    assert {stage: next(workspace.folders(stage)).name for stage in REPORTED} == REPORTED
