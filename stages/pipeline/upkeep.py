"""The workspace against the current choices: what is missing, and what can go."""

from dataclasses import dataclass, replace

from stages.errors import CaiaError
from stages.pipeline.afterwards import after_training
from stages.pipeline.choices import Choices
from stages.pipeline.orphans import orphans_among, with_dependents
from stages.pipeline.plan import Plan
from stages.pipeline.redrawing import Redrawing
from stages.pipeline.refining import Refining
from stages.workspace.artifact import Step
from stages.workspace.store import Workspace
from stages.workspace.survey import Entry, inputs_of, survey

# Made on request. They are current for as long as their inputs are.
ON_REQUEST = ("trials", "prestimulus", "portable", "repetitions", "audit", "removal", "internals", "quality")
MODELS = ("model", "fit")


@dataclass(frozen=True)
class Status:
    entries: list[Entry]
    missing: list[Step]
    problem: str | None  # why the current choices cannot be followed
    orphans: set[str]  # keys of the artifacts whose own source files are gone or have changed


def _identifying(plan: Plan) -> list[Step]:
    steps = plan.everything()
    models = [plan.workspace.find(step) for step in steps if step.stage == "model"]
    return steps + [step for model in models if model for step in after_training(plan.workspace, model)]


def _redrawing(plan: Redrawing) -> list[Step]:
    goals = plan.all_redrawn()
    if plan.choices.was_chosen("refine"):
        ready = [subject for subject, step in plan.prepared.items() if plan.workspace.find(step)]
        goals += map(Refining(plan).refined, ready)
    return [step for goal in goals for step in goal.with_inputs()]


def _with_requested(entries: list[Entry], planned: set[str]) -> list[Entry]:
    requested = set[str]()
    for stage in ON_REQUEST:  # a later one may read an earlier one
        for entry in entries:
            inputs = entry.manifest.inputs if entry.stage == stage and entry.manifest else {}
            # Thumbnails have no inputs, so they are as current as the audit that read them.
            if inputs and planned | requested >= {key for name, key in inputs.items() if name != "thumbnails"}:
                requested |= {entry.key, *inputs.values()} - planned
    return [replace(entry, state="current", reason="") if entry.key in requested else entry for entry in entries]


def take_stock(workspace: Workspace, choices: Choices) -> Status:
    """A workspace that only redraws pictures misses nothing of identification, and the other way round."""
    plan, present = Plan(workspace, choices), {path.parent.name for path in workspace.folders()}
    redraws = "prepared" in present or choices.was_chosen("prepare")
    identifies = not redraws or choices.was_chosen("train") or bool(present & {"saliency", "features", "model"})
    planned, problem = list[Step](), None
    try:
        if identifies:
            planned += _identifying(plan)
        elif "epochs" in present:
            planned += [*plan.all_epochs(), plan.pictures]
    except CaiaError as error:
        problem = str(error)
    try:
        planned += _redrawing(Redrawing(workspace, choices)) if redraws else []
    except CaiaError as error:
        problem = problem or str(error)
    steps = {step.key: step for step in planned}
    entries = _with_requested(survey(workspace, list(steps.values())), set(steps))
    current = {entry.key for entry in entries if entry.state == "current"}
    missing = [steps[key] for key in steps if key not in current]
    for step in steps.values():
        workspace.note_origin(step)
    return Status(entries, missing, problem, orphans_among(workspace, choices, entries))


def removable(status: Status, everything: bool, models: bool, orphans: bool) -> list[Entry]:
    """What `clean` takes. A model that stays keeps the inputs that scoring it needs."""
    if status.problem and status.entries and not everything:
        raise CaiaError(f"Cannot tell what is still needed: {status.problem}")
    resumable = {step.key for step in status.missing}

    # A model that the user gives up can be trained again from the inputs that stay.
    given_up = with_dependents(
        {entry.key for entry in status.entries if models and entry.stage in MODELS}, status.entries
    )
    candidates = [entry for entry in status.entries if entry.key not in given_up]
    irreplaceable = set() if orphans else with_dependents(status.orphans, candidates)

    def goes(entry: Entry) -> bool:
        if (entry.stage in MODELS and not models) or entry.key in irreplaceable:
            return False
        needed = entry.state == "current" or (entry.state == "partial" and entry.key in resumable)
        return everything or not needed

    protected = inputs_of(entry for entry in status.entries if entry.stage in MODELS and not goes(entry))
    return [
        entry for entry in status.entries if goes(entry) and (entry.key not in protected or entry.state == "damaged")
    ]
