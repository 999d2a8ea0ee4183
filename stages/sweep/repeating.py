"""Makes a sweep stand alone: names the data of each row, and writes the file that repeats it."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stages.errors import CaiaError, a_few
from stages.pipeline.choices import Choices
from stages.pipeline.config import REDRAWING, Values
from stages.pipeline.plan import Plan
from stages.preprocess.settings import PreprocessSettings
from stages.reconstruct.prepare.settings import DEFAULT_SOURCE, PrepareSettings
from stages.sweep.file import Pins, Repeats, SweepFile
from stages.sweep.redrawing import RedrawingRun
from stages.sweep.rows import Run, blaming
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

PREPARED_READING = {"dataset", "source", "images", "response_keys", "picture_keys", "picture_shape", "order"}


def _given(pins: Pins, stage: str) -> Values:
    return {name: values[0] for (of, name), values in pins.items() if of == stage}


def _the_study(given: Values, usual: Path, known: Sequence[Values]) -> Values:
    """Return where the data are and how they are read. Which study was used last must never decide that."""
    if "source" in given or usual.exists():
        given = {"source": usual} | given
    named: Values = {name: given[name] for name in ("dataset", "source") if name in given}
    if len(named) == 2:
        return named
    fitting = {str(study.get("source")): study for study in known if all(study.get(n) == named[n] for n in named)}
    if len(fitting) > 1:
        raise CaiaError(f"It names no source, and this workspace has read {a_few(fitting)}. Choose one with --source.")
    return next(iter(fitting.values()), {"source": usual} | named)


def _recordings(pins: Pins, choices: Choices) -> Values:
    given = _given(pins, "preprocess")
    usual = PreprocessSettings.checked({name: given[name] for name in ("dataset",) if name in given})
    given |= (
        {"dataset": usual.dataset} if "dataset" in given or ("source" not in given and usual.folder.exists()) else {}
    )
    known = [seen.settings for seen in choices.studies.values() if seen.recordings and seen.settings]
    with suppress(CaiaError):
        if (now := choices.settings(PreprocessSettings)).folder.exists():  # caia.toml may name one that was never read
            known.append(choices.reading(now))
    return {"dataset": usual.dataset} | _the_study(given, usual.folder, list(map(choices.absolute, known)))


def _responses(pins: Pins, choices: Choices, workspace: Workspace) -> Values:
    if (given := _given(pins, "prepare")).get("dataset") == "epochs":
        return {}
    known = []
    for path in workspace.folders("prepared"):
        with suppress(CaiaError):
            manifest = workspace.manifest(path)
            known.append({"source": manifest.info["source"]} if "source" in manifest.info else {"dataset": "epochs"})
    with suppress(CaiaError):
        if now := choices.settings(PrepareSettings).model_dump(
            mode="json", include=PREPARED_READING, exclude_defaults=True
        ):
            known.append(now)
    return _the_study(given, DEFAULT_SOURCE.resolve(), list(map(choices.absolute, known)))


def with_its_data(file: SweepFile, overrides: Pins, choices: Choices, workspace: Workspace) -> SweepFile:
    """Return the file with the overrides in it, and with the data named in every row."""
    redraws, shared, rows = REDRAWING[0] in file.stages(overrides), file.shared | overrides, {}
    for name, own in file.rows.items():
        pins, found = file.shared | own | overrides, dict[str, Values]()
        with blaming(file, name):
            if redraws:
                found["prepare"] = _responses(pins, choices, workspace)
            reads_epochs = (found.get("prepare", {}) | _given(pins, "prepare")).get("dataset") == "epochs"
            if redraws and not reads_epochs and _given(pins, "preprocess"):
                raise CaiaError('Here [preprocess] needs prepare.dataset = "epochs". Else give each its own sweep.')
            # Each of several data sets has its usual folder.
            if (reads_epochs or not redraws) and len(pins.get(("preprocess", "dataset"), ())) < 2:
                found["preprocess"] = _recordings(pins, choices)
        data = {(stage, setting): [value] for stage, values in found.items() for setting, value in values.items()}
        rows[name] = {key: data[key] for key in data if key not in pins} | {
            key: own[key] for key in own if key not in overrides
        }
    return replace(file, shared=shared, rows=rows)


def note_unused(file: SweepFile, choices: Choices) -> None:
    """Say what the stages' own commands would use, and this sweep does not."""
    named = {f"{stage}.{name}" for pins in (file.shared, *file.rows.values()) for stage, name in pins}
    with suppress(CaiaError):
        earlier = choices.inherited(stage for stage in file.stages({}) if stage not in ("train", "fit", "refine"))
        if unused := [each for each in earlier if each.partition("=")[0] not in named and ".subject=" not in each]:
            log.info("a sweep takes its settings from its file and --set, so it does not use %s", " ".join(unused))


def _toml(values: Mapping[str, Any]) -> Iterator[str]:
    """JSON spells text, numbers and lists as TOML does."""
    given = {name: value for name, value in values.items() if value is not None}
    return (f"{name} = {json.dumps(value, ensure_ascii=False, default=str)}" for name, value in given.items())


def _dotted(pins: Pins) -> Values:
    return {
        f"{'cross.' * (len(values) > 1)}{stage}.{name}": values if len(values) > 1 else values[0]
        for (stage, name), values in pins.items()
    }


def repeating_file(file: SweepFile, repeats: Repeats, only: Sequence[str], runs: Sequence[Run | RedrawingRun]) -> str:
    """Return a sweep file that gives the same table with no options, in any workspace and from any folder."""
    tested = {
        tuple(dict.fromkeys(run.subject for run in runs if run.row.name == name))
        for name in {run.row.name for run in runs}
    }
    top = {
        "title": file.title,
        "subjects": tested.pop() if len(tested) == 1 else None,
        "seeds": repeats.seeds or file.repeats.seeds or None,
        "only": only or None,
    }
    lines = [
        f"# Repeats the sweep {file.path.name!r}, as caia {version('caia')} ran it.",
        *_toml(top | _dotted(file.shared)),
    ]
    for name, own in file.rows.items():
        # A subject who is added to the source later must not join these models' training.
        pooled = (
            run.task.plan for run in runs if isinstance(run, Run) and run.row.written == name and run.train.pooled
        )
        pools = {tuple(plan.subjects) for plan in pooled if isinstance(plan, Plan)}
        pool: Pins = {("preprocess", "subject"): [pools.pop()]} if len(pools) == 1 else {}
        lines += ["", "[[row]]", *_toml({"name": name} | _dotted(own | pool))]
    if file.quoted:
        lines += ["", "[published]", *_toml({"methods": [each["method"] for each in file.quoted]})]
    for score in file.published:
        lines += ["", "[[published.scores]]", *_toml(score.model_dump())]
    return "\n".join(lines) + "\n"
