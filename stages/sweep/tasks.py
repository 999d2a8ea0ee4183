"""Builds many steps, each once and after its inputs. A failure stops only what depends on it."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Protocol

from stages.errors import CaiaError, exhausted_memory
from stages.parallel import duration
from stages.pipeline.afterwards import scores_step
from stages.pipeline.memory import memory_advice
from stages.pipeline.plan import Plan
from stages.pipeline.redrawing import Redrawing
from stages.workspace.artifact import Artifact, Step

log = logging.getLogger("caia")


@dataclass(frozen=True)
class Task:
    plan: Plan | Redrawing
    step: Step
    subject: str | None = None  # whose model this leads to; without one it leads to the plan's features

    def inputs(self) -> list["Task"]:
        return [replace(self, step=step) for step in self.step.inputs.values() if isinstance(step, Step)]

    def result(self) -> Artifact | None:
        """The finished artifact. That of a model is its scores."""
        workspace = self.plan.workspace
        made = workspace.find(self.step)
        return workspace.find(scores_step(workspace, made)) if made and self.step.stage == "model" else made

    def why_missing(self, failures: Mapping[str, str]) -> str:
        return failures.get(self.step.key, "Its result is not in the workspace. Repeat the sweep.")

    def attempt(self, threads: int | None) -> str | None:
        """Build the step. Returns why that failed, if it did."""
        workspace = self.plan.workspace
        if threads:
            import torch

            torch.set_num_threads(threads)
        try:
            made = workspace.ensure(self.step)
            if self.step.stage == "model":
                workspace.ensure(scores_step(workspace, made, self.plan.device))
        except Exception as error:  # running out of memory must not end the other runs either
            if exhausted_memory(error):
                return memory_advice(error, "sweep", ["--device"])
            reason = str(error) if isinstance(error, CaiaError) else f"{type(error).__name__}: {error}"
            return f"{self.step.title}: {' '.join(reason.split()).rstrip('.')}."
        return None


class Builder(Protocol):
    def needs(self, task: Task) -> list[Task]:
        """What to build before it."""

    def start(self, task: Task) -> None: ...

    def finish_one(self) -> tuple[Task, str | None]:
        """Wait for a started task, and say why it failed, if it did."""


class InProcess:
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._waiting: list[Task] = []

    def needs(self, task: Task) -> list[Task]:
        return task.inputs()

    def start(self, task: Task) -> None:
        self._waiting.append(task)

    def finish_one(self) -> tuple[Task, str | None]:
        task = self._waiting.pop(0)
        return task, task.attempt(self._threads)


def build_all(wanted: Iterable[Task], builder: Builder) -> dict[str, str]:
    """Returns the reason for each key that could not be built."""
    tasks: dict[str, Task] = {}
    needs: dict[str, list[str]] = {}

    def is_missing(task: Task) -> bool:
        key = task.step.key
        if key not in tasks and not task.result():
            tasks[key] = task
            is_trained = task.plan.workspace.find(task.step)  # a model that only lacks its scores
            needs[key] = [] if is_trained else [each.step.key for each in builder.needs(task) if is_missing(each)]
        return key in tasks

    goals = {task.step.key for task in wanted if is_missing(task)}
    order, failures = TopologicalSorter(needs), dict[str, str]()
    ends: list[float] = []

    def settle(key: str, failure: str | None) -> None:
        if failure:
            failures[key] = failure
        if key in goals and len(goals) > 1:
            left = len(goals) - len(ends) - 1
            ends.append(time.monotonic())
            # From the second on, because the first also waited for the shared stages.
            pace = (ends[-1] - ends[0]) / (len(ends) - 1) if len(ends) > 1 else 0
            remaining = f"; {duration(pace * left)} left" if pace and left else ""
            log.info("%d of %d runs are over%s", len(ends), len(goals), remaining)
        order.done(key)

    order.prepare()
    while order.is_active():
        ready = order.get_ready()
        for key in ready:
            if inherited := next((failures[needed] for needed in needs[key] if needed in failures), None):
                settle(key, inherited)
            else:
                builder.start(tasks[key])
        if not ready:
            task, failure = builder.finish_one()
            if failure:
                log.warning("failed: %s", failure)
            settle(task.step.key, failure)
    return failures
