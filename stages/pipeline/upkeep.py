"""The workspace against the current choices: what is missing, and what can go."""

from contextlib import suppress
from dataclasses import dataclass

from stages.datasets.trials import AbsentError, Source
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan, after_training
from stages.workspace.artifact import Step
from stages.workspace.store import Workspace
from stages.workspace.survey import Entry, inputs_of, survey

FROM_RECORDINGS = ("epochs", "trials", "prestimulus")


@dataclass(frozen=True)
class Status:
    entries: list[Entry]
    missing: list[Step]
    problem: str | None  # why the current choices cannot be followed
    orphans: set[str]  # keys of the artifacts whose source files are gone


def _orphans(entries: list[Entry], source: Source) -> set[str]:
    subjects, stages = [], {"pictures", "saliency", "features", "thumbnails"}
    with suppress(AbsentError):
        subjects = source.subjects
    with suppress(CaiaError):
        stages = set() if source.pictures else stages
    return {
        entry.key
        for entry in entries
        if entry.manifest
        and (entry.stage in stages or (entry.stage in FROM_RECORDINGS and entry.manifest.label not in subjects))
    }


def take_stock(workspace: Workspace, choices: Choices) -> Status:
    plan, steps, problem = Plan(workspace, choices), [], None
    try:
        steps = plan.everything()
    except CaiaError as error:
        problem = str(error)
    models = [workspace.find(step) for step in steps if step.stage == "model"]
    steps += [step for model in models if model for step in after_training(workspace, model)]
    entries = survey(workspace, steps)
    current = {entry.key for entry in entries if entry.state == "current"}
    missing = [step for step in steps if step.key not in current]
    return Status(entries, missing, problem, _orphans(entries, plan.sources.dataset))


def removable(status: Status, everything: bool, models: bool, orphans: bool) -> list[Entry]:
    """What `clean` takes. A model that stays keeps the inputs that scoring it needs."""
    if status.problem and status.entries and not everything:
        raise CaiaError(f"Cannot tell what is still needed: {status.problem}")
    resumable = {step.key for step in status.missing}

    def goes(entry: Entry) -> bool:
        if (entry.stage == "model" and not models) or (entry.key in status.orphans and not orphans):
            return False
        needed = entry.state == "current" or (entry.state == "partial" and entry.key in resumable)
        return everything or not needed

    protected = inputs_of(entry for entry in status.entries if entry.stage == "model" and not goes(entry))
    return [
        entry for entry in status.entries if goes(entry) and (entry.key not in protected or entry.state == "damaged")
    ]
