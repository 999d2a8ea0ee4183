"""From a sweep file to the rows of its table, each with complete and valid settings."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from stages.errors import CaiaError, a_few, suggest
from stages.pipeline.choices import Choices
from stages.pipeline.config import SECTIONS, Values
from stages.pipeline.plan import Plan
from stages.sweep.file import Pins, Repeats, SweepFile
from stages.sweep.tasks import Task
from stages.train.settings import TrainSettings
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

# Given for a whole sweep, these reach only the rows that have a use for them.
ONLY_WITH = {("train", "image_network"): ("blend", "pixels"), ("saliency", "weights"): ("backend", "u2net")}
MOST_CROSSED = 1000


@dataclass(frozen=True)
class Row:
    name: str
    written: str  # the name in the file, before crossing
    choices: Choices
    settings: dict[str, Values]

    @property
    def refines(self) -> bool:
        return "refine" in self.settings


@dataclass(frozen=True)
class Run:
    row: Row
    subject: str
    seed: int
    task: Task
    train: TrainSettings
    fold: int | None

    @property
    def about(self) -> Values:
        about = {"row": self.row.name, "protocol": self.train.scored_as, "subject": self.subject, "seed": self.seed}
        return about | ({"fold": self.fold} if self.fold else {})


@contextmanager
def blaming(file: SweepFile, row: str) -> Iterator[None]:
    try:
        yield
    except CaiaError as error:
        raise CaiaError(f"{file.path}, row '{row}': {error}") from None


def _pin(choices: Choices, pins: Pins) -> Choices:
    return choices.pinned({stage: {name: pins[of, name] for of, name in pins if of == stage} for stage in SECTIONS})


def _variant(name: str, choices: Choices, pins: Pins, own: Pins, stages: Sequence[str]) -> Row:
    for (stage, setting), (other, needed) in ONLY_WITH.items():
        without = pins | {(stage, setting): SECTIONS[stage].model_fields[setting].default}
        trial = _pin(choices, without)
        if (stage, setting) not in own and getattr(trial.settings(SECTIONS[stage], trial.preset), other) != needed:
            pins = without
    pinned = _pin(choices, pins)
    used = [stage for stage in stages if stage != "refine" or any(of == stage for of, _ in pins)]
    settings = {stage: pinned.settings(SECTIONS[stage], pinned.preset).model_dump(mode="json") for stage in used}
    return Row(name, name, pinned, settings)


def _crossed(name: str, choices: Choices, lists: Pins, own: Pins, stages: Sequence[str]) -> Iterator[Row]:
    """Combinations that come to the same settings make one row, named by what it really runs."""
    if (count := math.prod(map(len, lists.values()))) > MOST_CROSSED:
        raise CaiaError(f"Crossing makes {count:,} rows, and the limit is {MOST_CROSSED:,}. Cross fewer values.")
    combinations = (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
    every = [_variant(name, choices, pins, own, stages) for pins in combinations]
    distinct = {str(row.settings): row for row in every}.values()
    for row in distinct:
        parts = [name]
        for stage, setting in (key for key, values in lists.items() if len(values) > 1):
            value = row.settings[stage][setting]
            if any(other.settings[stage][setting] != value for other in distinct):
                shown = "+".join(map(str, value)) if isinstance(value, list) else value
                parts.append(shown if setting == "protocol" else f"{setting}={shown}")
        yield Row(", ".join(parts), name, row.choices, row.settings)


def rows_of(file: SweepFile, choices: Choices, overrides: Pins, only: Sequence[str] = ()) -> list[Row]:
    # Each row stands for a train or fit command, and that never keeps the options of the one before.
    choices, stages = choices.pinned({}), file.stages(overrides)
    choices.choose("train", {})
    choices.choose("fit", {})
    rows: list[Row] = []
    for name, own in file.rows.items():
        with blaming(file, name):
            for row in _crossed(name, choices, file.shared | own | overrides, own, stages):
                if any(row.name == other.name for other in rows):
                    raise CaiaError(f"Crossing makes a second row called '{row.name}'. Rename one.")
                rows.append(row)
    known = list(dict.fromkeys([*file.rows, *(row.name for row in rows)]))
    for name in only:
        if name not in known:
            raise CaiaError(f"{file.path} has no row '{name}'.{suggest(name, known)} It has: {a_few(known, 12)}.")
    return [row for row in rows if not only or {row.name, row.written} & set(only)]


def runs_of(file: SweepFile, rows: Sequence[Row], repeats: Repeats, workspace: Workspace, device: str) -> list[Run]:
    """Planning reads the sources, so a missing subject or folder stops the sweep before any work."""
    said: set[str] = set()

    def once(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in said
        said.add(record.getMessage())
        return is_new

    runs = []
    log.addFilter(once)
    try:
        for row in rows:
            for seed in repeats.seeds or file.repeats.seeds or [row.settings["train"]["seed"]]:
                subjects = repeats.subjects or file.repeats.subjects or row.settings["train"]["subject"]
                choices = row.choices.pinned({"train": {"seed": seed, "subject": subjects}})
                with blaming(file, row.name):
                    plan = Plan(workspace, choices, device).for_training()
                    train = plan.train_settings
                    runs += [
                        Run(row, subject, seed, Task(plan, model, subject), train, fold if train.folds else None)
                        for subject in subjects or plan.subjects
                        for fold, model in enumerate(plan.models_of(subject), 1)
                    ]
    finally:
        log.removeFilter(once)
    return runs
