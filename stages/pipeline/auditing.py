"""Runs every check on a model, building what they read."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from stages.audit.controls import Controls
from stages.audit.likeness import copies_in
from stages.audit.overlap import Overlap
from stages.audit.verdict import NOT_RUN, Verdict
from stages.errors import CaiaError
from stages.evaluate.cautions import terms_of
from stages.pipeline.afterwards import inputs_of, reread_step, scores_step, thumbnails_step
from stages.pipeline.choices import Choices
from stages.pipeline.copies import Pairs, copies_of_model
from stages.workspace.artifact import Artifact, Step
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

FALSE_ALARMS = 1e-3  # for each check, over all the models of one audit


def _outcome(name: str, check: Callable[[], Verdict]) -> dict[str, Any]:
    try:
        verdict = check()
    except CaiaError as error:
        verdict = Verdict(NOT_RUN, str(error))
    return {"name": name, **asdict(verdict)}


class Audit:
    def __init__(self, workspace: Workspace, choices: Choices, model: Artifact, models: int) -> None:
        """`models` says how many are being audited together."""
        self._workspace, self._model, self._alpha = workspace, model, FALSE_ALARMS / models
        self._inputs = inputs = inputs_of(workspace, model)
        self._overlap = Overlap(model, inputs)
        self._before_onset = reread_step(workspace, choices, inputs["test"], "prestimulus")
        self._thumbnails = thumbnails_step(workspace, choices, inputs, self._overlap.images)

    def _pairs(self) -> Pairs:
        """Where the pictures are gone, the thumbnails of an earlier release's audit stand in."""
        try:
            return copies_of_model(self._workspace, self._model)
        except CaiaError:
            if thumbnails := self._workspace.find(self._thumbnails):
                return copies_in(thumbnails)
            raise

    def run(self, pictures: int | None = None) -> dict[str, Any]:
        model, inputs, overlap, ensure = self._model, self._inputs, self._overlap, self._workspace.ensure
        log.info("auditing %s (%s)", model.manifest.label, model.key)
        settings, controls = model.manifest.settings, Controls(model, inputs, self._alpha, pictures)
        # A pixel model's take long, and their last digits depend on the device.
        reported = ensure(scores_step(self._workspace, model)) if settings["blend"] != "pixels" else None
        checks: dict[str, Callable[[], Verdict]] = {
            "shuffled": controls.shuffled,
            "prestimulus": lambda: controls.prestimulus(lambda: ensure(self._before_onset)),
            "concepts": overlap.concepts,
            "duplicates": lambda: overlap.duplicates(self._pairs),
            "independence": lambda: controls.independence(reported),
        }
        return {
            "run": model.key,
            "dataset": inputs["test"].info["dataset"],
            **{name: model.info[name] for name in ("subject", "split", "simulated", "trained_on")},
            **{name: settings[name] for name in ("preset", "seed")},
            **{name: inputs["test"].manifest.settings.get(name) for name in ("folds", "fold")},
            "checks": [_outcome(name, check) for name, check in checks.items()],
            **terms_of(model, inputs, controls.blocks),
        }

    def kept(self) -> Artifact:
        """The same as an artifact's `info`. Its key names what could be read, so restored files are audited anew."""
        model, inputs = self._model, {"model": self._model}
        label, settings = model.manifest.label, dict[str, Any](alpha=self._alpha)
        with suppress(CaiaError):
            inputs["prestimulus"] = self._workspace.ensure(self._before_onset)
        with suppress(CaiaError):
            settings["copies"] = digest_of_value(self._pairs())
        return self._workspace.ensure(
            Step("audit", 1, lambda _: self.run(), label, settings, inputs, model.manifest.files)
        )
