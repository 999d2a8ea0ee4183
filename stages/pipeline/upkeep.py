"""The workspace against the current choices: what is missing, and what can go."""

from dataclasses import dataclass

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan, after_training
from stages.workspace.artifact import Step
from stages.workspace.store import Workspace
from stages.workspace.survey import Entry, inputs_of, survey


@dataclass(frozen=True)
class Status:
    entries: list[Entry]
    missing: list[Step]
    problem: str | None  # why the current choices cannot be followed


def take_stock(workspace: Workspace, choices: Choices) -> Status:
    steps, problem = [], None
    try:
        steps = Plan(workspace, choices).everything()
    except CaiaError as error:
        problem = str(error)
    models = [workspace.find(step) for step in steps if step.stage == "model"]
    steps += [step for model in models if model for step in after_training(workspace, model)]
    entries = survey(workspace, steps)
    current = {entry.key for entry in entries if entry.state == "current"}
    return Status(entries, [step for step in steps if step.key not in current], problem)


def removable(status: Status, everything: bool, models: bool) -> list[Entry]:
    """What `clean` takes. A model that stays keeps the inputs that scoring it needs."""
    if status.problem and status.entries and not everything:
        raise CaiaError(f"Cannot tell what is still needed: {status.problem}")
    resumable = {step.key for step in status.missing}

    def goes(entry: Entry) -> bool:
        if entry.stage == "model" and not models:
            return False
        needed = entry.state == "current" or (entry.state == "partial" and entry.key in resumable)
        return everything or not needed

    protected = inputs_of(entry for entry in status.entries if entry.stage == "model" and not goes(entry))
    return [
        entry for entry in status.entries if goes(entry) and (entry.key not in protected or entry.state == "damaged")
    ]
