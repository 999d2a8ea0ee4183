"""Runs every check on a model, building what they read."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from stages.audit.controls import Controls
from stages.audit.overlap import Overlap
from stages.audit.verdict import NOT_RUN, Verdict
from stages.errors import CaiaError
from stages.pipeline.afterwards import reread_step, thumbnails_step
from stages.pipeline.choices import Choices
from stages.pipeline.plan import scores_step
from stages.pipeline.runs import inputs_of
from stages.workspace.artifact import Artifact
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

FALSE_ALARMS = 1e-3  # for each check, over all the models of one audit


def _outcome(name: str, check: Callable[[], Verdict]) -> dict[str, Any]:
    try:
        verdict = check()
    except CaiaError as error:
        verdict = Verdict(NOT_RUN, str(error))
    return {"name": name, **asdict(verdict)}


def audit_model(
    workspace: Workspace, choices: Choices, model: Artifact, models: int, pictures: int | None
) -> dict[str, Any]:
    """`models` says how many are being audited together."""
    log.info("auditing %s (%s)", model.manifest.label, model.key)
    inputs, settings, ensure = inputs_of(workspace, model), model.manifest.settings, workspace.ensure
    controls, overlap = Controls(model, inputs, FALSE_ALARMS / models, pictures), Overlap(model, inputs)
    before_onset = reread_step(workspace, choices, inputs["test"], "prestimulus")
    # A pixel model's take long, and their last digits depend on the device.
    reported = ensure(scores_step(workspace, model)) if settings["blend"] != "pixels" else None
    checks: dict[str, Callable[[], Verdict]] = {
        "shuffled": controls.shuffled,
        "prestimulus": lambda: controls.prestimulus(lambda: ensure(before_onset)),
        "concepts": overlap.concepts,
        "duplicates": lambda: overlap.duplicates(lambda ids: ensure(thumbnails_step(workspace, choices, inputs, ids))),
        "independence": lambda: controls.independence(reported),
    }
    recordings = [artifact.info for artifact in inputs.values() if artifact.manifest.stage == "epochs"]
    return {
        "run": model.key,
        "dataset": inputs["test"].info["dataset"],
        **{name: model.info[name] for name in ("subject", "split", "protocol", "simulated", "trained_on")},
        **{name: settings[name] for name in ("preset", "seed")},
        "checks": [_outcome(name, check) for name, check in checks.items()],
        "whitener_saw_test": any(info["whitener_saw_test"] for info in recordings),
        "cautions": list(dict.fromkeys(caution for info in recordings for caution in info["cautions"])),
    }
