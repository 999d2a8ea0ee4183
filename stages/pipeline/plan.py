"""The steps that the current choices call for. Planning is quick: heavy imports wait until a build."""

import logging
import pkgutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from stages.datasets.simulate.mark import SIMULATED_MARK
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError, a_few
from stages.features.backbones import BACKBONES
from stages.features.settings import FeatureSettings
from stages.pipeline.choices import Choices
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.saliency.backends import U2NET
from stages.saliency.settings import SaliencySettings
from stages.train.settings import TRAINED_ON, TrainSettings
from stages.weights.published import Published
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.digests import digest_of_value
from stages.workspace.store import Workspace

log = logging.getLogger("caia")


def _build(function: str, *arguments: Any) -> dict[str, Any]:
    return pkgutil.resolve_name(f"stages.{function}")(*arguments)


class Plan:
    def __init__(self, workspace: Workspace, choices: Choices, device: str = "auto", preset: str = "default") -> None:
        self.workspace, self.choices, self.device = workspace, choices, device
        self.preprocess_settings = choices.settings(PreprocessSettings, preset)
        self.saliency_settings = choices.settings(SaliencySettings, preset)
        self.feature_settings = choices.settings(FeatureSettings, preset)
        self.train_settings = choices.settings(TrainSettings, preset)
        self.sources = Sources(workspace, choices, self.preprocess_settings)
        self._epochs: dict[str, Step] = {}

    def for_training(self) -> "Plan":
        """The plan under the training preset, which may override earlier stages' choices."""
        preset = self.train_settings.preset
        if overruled := self.choices.overruled(preset):
            log.warning("warning: caia.toml overrides %s of the preset %s", " and ".join(overruled), preset)
        return self if preset == "default" else Plan(self.workspace, self.choices, self.device, preset)

    @cached_property
    def subjects(self) -> list[str]:
        """Those chosen; by default all in the source, and those preprocessed before their files were deleted."""
        if self.preprocess_settings.subject:
            return list(self.preprocess_settings.subject)
        present, unusable = self.sources.present, self.sources.dataset.unusable
        subjects = [subject for subject in present if subject not in unusable] or present
        for reason in sorted({unusable[subject] for subject in present if subject not in subjects}):
            names = a_few((subject for subject in present if unusable.get(subject) == reason), 6)
            log.warning("leaving out %s: %s", names, reason)
        for subject in sorted(set(self.sources.seen.recordings) - set(present)):
            with suppress(AbsentError):
                if self.workspace.path_of(self.epochs(subject)).exists():
                    subjects = sorted([*subjects, subject])
                    continue
            if not present:
                self.sources.require(subject)
            log.warning("leaving out %s: its recordings are gone, and no epochs have these settings", subject)
        return subjects

    @cached_property
    def _viewers(self) -> list[str]:
        """The subjects whose pictures are needed, where that depends on the subject."""
        if not self.sources.dataset.names_pictures:
            return []
        known = {*self.sources.present, *self.sources.seen.recordings}
        viewers = sorted({*self.subjects, *known.intersection(self.train_settings.subject)})
        for subject in viewers:
            self.epochs(subject)  # refuses one that is unknown
        return viewers

    def carry_out(self, steps: list[Step]) -> list[Artifact]:
        """Build the steps, and make their settings the current choice.

        The choice is stored first, so that `run` can finish a killed command. Bad input takes it back.
        """
        pictures = self.pictures
        undo = self.choices.save([step.key for step in steps if step.stage == "model"] or None)
        self.workspace.notes.save()
        try:
            made = [self.workspace.ensure(step) for step in steps]
        except CaiaError:
            if not any(step.key in self.workspace.built for step in steps):
                undo()
            raise
        self.workspace.ensure(pictures)
        return made

    def epochs(self, subject: str) -> Step:
        settings, sources = self.preprocess_settings.for_subject(subject), self.sources
        if subject not in self._epochs:
            fingerprints = sources.behind_epochs(subject)

            def build(job: Job) -> dict[str, Any]:
                sources.require(subject)
                simulated = SIMULATED_MARK in fingerprints
                return _build("preprocess.build:build_epochs", job, sources.dataset, subject, settings, simulated)

            self._epochs[subject] = Step("epochs", 1, build, subject, settings.in_key(), sources=fingerprints)
        return self._epochs[subject]

    @cached_property
    def pictures(self) -> Step:
        digests = self.sources.pictures(self._viewers)
        step = Step("pictures", 1, lambda _: {"pictures": len(digests)}, sources=digests)
        self.sources.seen.pictures = step.key
        return step

    def _weights_digest(self, published: Published, local: Path | None) -> str:
        return self.sources.weights(local, self.choices.portable(local), published) if local else published.digest

    @cached_property
    def saliency(self) -> Step:
        """It depends on the set of picture contents alone, not on their names or folders."""
        settings, fit, digests = self.saliency_settings, self.preprocess_settings.fit, self.pictures.sources
        weights = self._weights_digest(U2NET, settings.weights) if settings.needs_weights else None

        def build(job: Job) -> dict[str, Any]:
            files = {digests[image]: path for image, path in self.sources.picture_files(self._viewers).items()}
            return _build("saliency.build:build_saliency", job, files, settings, fit, weights, self.device)

        content = digest_of_value(sorted(set(digests.values())))
        sources = {"pictures": content} | ({"weights": weights} if weights else {})
        return Step("saliency", 1, build, settings=settings.in_key() | {"fit": fit}, sources=sources)

    @cached_property
    def features(self) -> Step:
        settings = self.feature_settings
        weights = self._weights_digest(BACKBONES[settings.backbone], settings.weights)
        return Step(
            "features",
            1,
            lambda job: _build("features.build:build_features", job, settings, weights, self.device),
            settings=settings.in_key(),
            inputs={"saliency": self.saliency},
            sources={"weights": weights},
        )

    def model(self, subject: str) -> Step:
        settings, test = self.train_settings, self.epochs(subject)
        teachers = [other for other in self.subjects if other != subject] if settings.loso else [subject]
        if not teachers:
            raise CaiaError(
                f"--loso needs other subjects to train on, and the last preprocess command chose only {subject}. "
                f"Choose them all: 'caia preprocess {self.preprocess_settings.dataset}', without --subject."
            )
        inputs = {TRAINED_ON + teacher: self.epochs(teacher) for teacher in teachers}
        return Step(
            "model",
            1,
            lambda job: _build("train.build:build_model", job, settings, self.device),
            subject + (" loso" if settings.loso else ""),
            settings.in_key(),
            inputs | {"test": test, "pictures": self.pictures, "features": self.features},
        )

    def all_epochs(self) -> list[Step]:
        return [self.epochs(subject) for subject in self.subjects]

    def models(self) -> list[Step]:
        return [self.model(subject) for subject in self.train_settings.subject or self.subjects]

    def everything(self) -> list[Step]:
        """All steps up to the models, each after its inputs."""
        steps: dict[str, Step] = {}

        def add(step: Step | Artifact) -> None:
            if isinstance(step, Step) and step.key not in steps:
                for needed in step.inputs.values():
                    add(needed)
                steps[step.key] = step

        for step in [*self.all_epochs(), self.pictures, self.features, *self.for_training().models()]:
            add(step)
        return list(steps.values())


def _from_model(workspace: Workspace, model: Artifact, stage: str, version: int, function: str) -> Step:
    def build(job: Job) -> dict[str, Any]:
        return _build(function, job, {name: workspace.get(key) for name, key in model.manifest.inputs.items()})

    # The weights count too: a model rebuilt on other hardware has the same key but not the same bits.
    return Step(stage, version, build, model.manifest.label, inputs={"model": model}, sources=model.manifest.files)


def scores_step(workspace: Workspace, model: Artifact) -> Step:
    return _from_model(workspace, model, "scores", 1, "evaluate.build:build_scores")


def bands_step(workspace: Workspace, model: Artifact) -> Step:
    return _from_model(workspace, model, "bands", 1, "bands.build:build_bands")


def after_training(workspace: Workspace, model: Artifact) -> list[Step]:
    has_bands = model.manifest.settings["bands"]
    return [scores_step(workspace, model), *([bands_step(workspace, model)] if has_bands else [])]
