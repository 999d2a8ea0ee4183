"""What a Dask worker runs. Steps cannot be sent, so it plans them again from the same choices."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.plan import Plan
from stages.pipeline.redrawing import Redrawing
from stages.sweep.tasks import Task
from stages.workspace.artifact import Step
from stages.workspace.store import Workspace

# Torch's seed and thread count belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Order:
    root: Path
    token: Path
    choices: Choices
    device: str
    threads: int
    subject: str | None
    key: str
    shards: int
    redraws: bool = False


def require_workspace(root: Path, token: Path) -> None:
    """The token was written for this command, so a mere copy of the workspace lacks it."""
    if not token.exists():
        raise CaiaError(
            f"A Dask worker cannot see the workspace {root}. "
            "Put it on a file system that every worker mounts at that same path."
        )


def feature_shards(task: Task, count: int) -> list[Step]:
    plan = task.plan
    if not isinstance(plan, Plan) or task.step.stage != "features" or task.step.label:  # only a shard has a label
        return []
    features = plan.training_features if task.subject else plan.chosen_features
    settings = next(features[name] for name, step in plan.feature_steps(features).items() if step.key == task.step.key)
    shards = plan.picture_steps.feature_shards(settings, plan.saliency_settings, count)
    return shards if len(shards) > 1 else []


def _goals(order: Order) -> Iterator[Task]:
    if order.redraws and order.subject:
        redrawing = Redrawing(Workspace(order.root), order.choices, order.device)
        yield from (Task(redrawing, redrawing.scored(order.subject, refine), order.subject) for refine in (False, True))
    else:
        plan = Plan(Workspace(order.root), order.choices, order.device)
        plan = plan.for_training() if order.subject else plan
        steps = plan.models_of(order.subject) if order.subject else plan.features
        yield from (Task(plan, step, order.subject) for step in steps)


def _task(order: Order) -> Task:
    for task in (replace(goal, step=step) for goal in _goals(order) for step in goal.step.with_inputs()):
        for step in [task.step, *feature_shards(task, order.shards)]:
            if step.key == order.key:
                return Task(task.plan, step, order.subject)
    raise CaiaError("It reads other files than this machine does, or runs another version of caia.")


def carry_out(order: Order) -> str | None:
    require_workspace(order.root, order.token)
    with _ONE_AT_A_TIME:
        try:
            task = _task(order)
        except (CaiaError, OSError) as error:
            raise CaiaError(
                f"A Dask worker cannot follow the plan: {error} "
                "Give every worker this version of caia, and the recordings and pictures at the same paths."
            ) from None
        return task.attempt(order.threads)
