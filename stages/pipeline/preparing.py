"""The steps that prepare each subject, from files or from the workspace's epochs."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.datasets.catalogue import is_picture
from stages.datasets.fmri.finding import Where, find
from stages.datasets.simulate.mark import SIMULATED_MARK, is_simulated
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.pipeline.plan import Plan
from stages.reconstruct.prepare.settings import DEFAULT_SOURCE, PrepareSettings
from stages.workspace.artifact import Job, Step
from stages.workspace.digests import digest_of_value
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

STAGE, VERSION = "prepared", 1
RELEASES = {"nsd": "raw"}


def _fingerprints(workspace: Workspace, source: Path, files: Mapping[str, Path]) -> dict[str, str]:
    digests = workspace.digests.of(files)
    pictures = {name: digests.pop(name) for name in files if is_picture(name)}
    marked = is_simulated(source, lambda path: workspace.digests.of({"": path})[""])
    return (
        digests
        | ({"picture files": digest_of_value(pictures)} if pictures else {})
        | ({SIMULATED_MARK: "present"} if marked else {})
    )


def _from_files(workspace: Workspace, settings: PrepareSettings, source: Path, place: str) -> list[Step]:
    where = Where(source, settings.images, settings.scans, settings.roi)
    layout, subjects = find(settings.dataset, where, settings.subject)
    in_key = settings.key_for(layout)

    def step(subject: str, files: Mapping[str, Path]) -> Step:
        sources = _fingerprints(workspace, source, files)
        described = {
            "dataset": source.stem if layout == "arrays" else "nsd",
            "layout": RELEASES.get(layout, layout),
            "subject": subject,
            "simulated": SIMULATED_MARK in sources,
            "modality": "fMRI",
            "source": place,
        } | ({"roi": settings.roi} if layout == "nsd" else {})

        def build(job: Job) -> dict[str, Any]:
            arguments = layout, subject, files, source, settings
            return described | build_with("reconstruct.prepare.build:build_prepared", job, *arguments)

        return Step(STAGE, VERSION, build, subject, in_key, sources=sources)

    return [step(subject, files) for subject, files in subjects.items()]


def _made_earlier(workspace: Workspace, settings: PrepareSettings, place: str) -> list[Step]:
    """The newest of each subject, so that a large source can be deleted once it is prepared."""

    def build(_: Job) -> dict[str, Any]:
        raise AbsentError(f"{place} must be prepared again, but is gone. Run 'caia reconstruct prepare --source ...'.")

    found = []
    for folder in workspace.folders(STAGE):
        with suppress(CaiaError):
            made = workspace.manifest(folder)
            if made.info.get("source") == place and made.settings == settings.key_for(made.settings["layout"]):
                found.append(made)
    steps = {
        made.label: Step(STAGE, VERSION, build, made.label, made.settings, sources=made.sources)
        for made in sorted(found, key=lambda made: made.created)
    }
    wanted = settings.subject or sorted(steps)
    return [steps[subject] for subject in wanted] if steps.keys() >= set(wanted) else []


def _from_epochs(workspace: Workspace, choices: Choices, settings: PrepareSettings) -> list[Step]:
    in_key, plan = settings.key_for("epochs"), Plan(workspace, choices)
    recording = plan.preprocess_settings

    def step(subject: str) -> Step:
        def build(job: Job) -> dict[str, Any]:
            arguments = plan.sources.picture_files([subject]), recording.fit, settings
            info = build_with("reconstruct.prepare.from_epochs:build_from_epochs", job, *arguments)
            return {"layout": "epochs", "subject": subject} | info

        inputs = {"epochs": plan.epochs(subject), "pictures": plan.pictures}
        return Step(STAGE, VERSION, build, subject, in_key | {"fit": recording.fit}, inputs)

    return [step(subject) for subject in settings.subject or plan.subjects]


def prepared_steps(workspace: Workspace, choices: Choices) -> list[Step]:
    settings = choices.settings(PrepareSettings)
    if settings.dataset == "epochs":
        return _from_epochs(workspace, choices, settings)
    source = settings.source or DEFAULT_SOURCE.resolve()
    place = choices.portable(source)
    try:
        return _from_files(workspace, settings, source, place)
    except AbsentError:
        if "prepare" in choices.chosen_now or not (earlier := _made_earlier(workspace, settings, place)):
            raise
        log.info("%s no longer has all its files; using what was prepared from it", source)
        return earlier
