"""The steps that prepare each subject, from files or from the workspace's epochs."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stages.datasets.catalogue import is_picture
from stages.datasets.fmri.finding import Where, find
from stages.datasets.simulate.mark import SIMULATED_MARK, is_simulated
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.pipeline.choices import Choices, Prepared
from stages.pipeline.config import Values, with_paths
from stages.pipeline.copies import VERSION as COPIES_VERSION
from stages.pipeline.digesting import picture_digests
from stages.pipeline.lazy import build_with
from stages.pipeline.plan import Plan
from stages.reconstruct.prepare.settings import COPIES, DEFAULT_SOURCE, PrepareSettings, earlier_keys
from stages.workspace.artifact import Job, Manifest, Step
from stages.workspace.checksums import digest_of_value
from stages.workspace.origins import Origin
from stages.workspace.store import DamagedError, Workspace

log = logging.getLogger("caia")

STAGE, VERSION = "prepared", 1
RELEASES = {"nsd": "raw"}

Reader = Callable[[Sequence[str]], dict[str, tuple[Step, Prepared]]]  # of these subjects, or of all


def _fingerprints(workspace: Workspace, source: Path, files: Mapping[str, Path]) -> dict[str, str]:
    pictures = picture_digests(workspace, {name: path for name, path in files.items() if is_picture(name)})
    digests = workspace.digests.of({name: path for name, path in files.items() if name not in pictures})
    marked = is_simulated(source, lambda path: workspace.digests.of({"": path})[""])
    return (
        digests
        | ({"picture files": digest_of_value(pictures)} if pictures else {})
        | ({SIMULATED_MARK: "present"} if marked else {})
    )


def review_of(workspace: Workspace, step: Step) -> dict[str, Any]:
    """Say what copies an artifact holds, if it is there and a release that sought none prepared it."""
    if COPIES in step.settings or not workspace.path_of(step).exists():
        return {}

    def review() -> dict[str, Any]:
        return build_with("reconstruct.prepare.repeats:review", workspace.get(step.key, STAGE))

    with suppress(DamagedError):
        return workspace.notes.recall(["review", COPIES_VERSION, step.key], review)
    return {}


def _or_earlier(workspace: Workspace, step: Step) -> Step:
    """What an earlier release prepared stands if it has no rows to drop, since encoding anew can take hours."""
    for settings in earlier_keys(step.settings):
        earlier = replace(step, settings=settings)
        if (review := review_of(workspace, earlier)) and not review["leaks"]:
            return earlier
    return step


def _from_files(
    workspace: Workspace, settings: PrepareSettings, chosen: Values, source: Path, only: Sequence[str]
) -> dict[str, tuple[Step, Prepared]]:
    where = Where(source, settings.images, settings.scans, settings.roi)
    layout, subjects = find(settings.dataset, where, only)
    in_key = settings.key_for(layout)

    def step(subject: str, files: Mapping[str, Path]) -> tuple[Step, Prepared]:
        sources = _fingerprints(workspace, source, files)
        described = {
            "dataset": source.stem if layout == "arrays" else "nsd",
            "layout": RELEASES.get(layout, layout),
            "subject": subject,
            "simulated": SIMULATED_MARK in sources,
            "modality": "fMRI",
            "source": chosen["source"],
        } | ({"roi": settings.roi} if layout == "nsd" else {})

        def build(job: Job) -> dict[str, Any]:
            arguments = layout, subject, files, source, settings
            return described | build_with("reconstruct.prepare.build:build_prepared", job, *arguments)

        origin = Origin({name: chosen[name] for name in ("source", "images")}, files.values)
        planned = _or_earlier(workspace, Step(STAGE, VERSION, build, subject, in_key, sources=sources, origin=origin))
        return planned, Prepared(chosen=chosen, settings=dict(planned.settings), sources=sources, files=len(files))

    return {subject: step(subject, files) for subject, files in subjects.items()}


def _cannot_build(_: Job) -> dict[str, Any]:
    raise AbsentError(
        "It must be prepared again, but source files are gone. Run 'caia reconstruct prepare --source ...'."
    )


def _kept(subject: str, made: Prepared | Manifest) -> Step:
    log.info("%s: some source files are gone; using what was prepared from them", subject)
    return Step(STAGE, VERSION, _cannot_build, subject, made.settings, sources=made.sources)


def _unrecorded(workspace: Workspace, settings: PrepareSettings, place: str) -> list[Step]:
    """Where the choices name no artifact, one is taken only if no other could be meant."""
    found = []
    for folder in workspace.folders(STAGE):
        with suppress(CaiaError):
            made = workspace.manifest(folder)
            in_key = settings.key_for(made.settings["layout"])
            if made.info.get("source") == place and made.settings in [in_key, *earlier_keys(in_key)]:
                found.append(made)
    wanted = settings.subject or {made.label for made in found}
    found = sorted((made for made in found if made.label in wanted), key=lambda made: made.label)
    return [_kept(made.label, made) for made in found] if [made.label for made in found] == sorted(wanted) else []


def _as_before(choices: Choices, earlier: Mapping[str, Prepared], only: Sequence[str], read: Reader) -> list[Step]:
    """Changed and added files are followed. Deleted ones are not: only `prepare` moves to less data."""

    def attempt(subjects: Sequence[str]) -> dict[str, tuple[Step, Prepared]]:
        with suppress(CaiaError):
            return read(subjects)
        return {}

    def step(subject: str) -> Step:
        then = earlier.get(subject)
        found = present.get(subject) or (attempt if then else read)([subject]).get(subject)
        if found and (not then or (found[1].files >= then.files and found[1].sources.keys() >= then.sources.keys())):
            choices.prepared[subject] = found[1]
            return found[0]
        return _kept(subject, earlier[subject])

    present = attempt(only)
    return [step(subject) for subject in only or sorted({*earlier, *present})]


def _from_epochs(workspace: Workspace, choices: Choices, settings: PrepareSettings) -> list[Step]:
    in_key, plan = settings.key_for("epochs"), Plan(workspace, choices)
    recording = plan.preprocess_settings

    def step(subject: str) -> Step:
        def build(job: Job) -> dict[str, Any]:
            arguments = plan.sources.picture_files([subject]), recording.fit, settings
            info = build_with("reconstruct.prepare.from_epochs:build_from_epochs", job, *arguments)
            return {"layout": "epochs", "subject": subject} | info

        inputs = {"epochs": plan.epochs(subject), "pictures": plan.pictures}
        return _or_earlier(workspace, Step(STAGE, VERSION, build, subject, in_key | {"fit": recording.fit}, inputs))

    return [step(subject) for subject in settings.subject or plan.subjects]


def prepared_steps(workspace: Workspace, choices: Choices) -> list[Step]:
    settings = choices.settings(PrepareSettings)
    if settings.dataset == "epochs":
        return _from_epochs(workspace, choices, settings)
    source = settings.source or DEFAULT_SOURCE.resolve()
    chosen = with_paths(settings.model_dump(mode="json", exclude={"subject"}) | {"source": source}, choices.portable)
    read, asked = partial(_from_files, workspace, settings, chosen, source), "prepare" in choices.chosen_now
    either = [chosen, chosen | {"unseen": False}]  # the default of earlier releases
    earlier = {subject: made for subject, made in choices.record.prepared.items() if made.chosen in either}
    if earlier and not asked:
        return _as_before(choices, earlier, settings.subject, read)
    try:
        found = read(settings.subject)
    except AbsentError:
        if (asked and source.exists()) or not (steps := _unrecorded(workspace, settings, chosen["source"])):
            raise
        return steps
    choices.prepared = (earlier if settings.subject else {}) | {subject: made for subject, (_, made) in found.items()}
    return [step for step, _ in found.values()]
