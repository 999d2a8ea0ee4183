"""The steps that the current choices call for."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from stages.datasets.settings import ALIGNED
from stages.datasets.simulate.mark import SIMULATED_MARK
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError, a_few
from stages.features.backbones import BACKBONES, CLIP_RN50
from stages.features.settings import FeatureSettings
from stages.model.architecture import LINEAR
from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.pipeline.picture_steps import PictureSteps
from stages.pipeline.sources import Sources
from stages.preprocess.settings import PreprocessSettings
from stages.saliency.settings import SaliencySettings
from stages.train.settings import CALIBRATION, TESTED_ON, TRAINED_ON, TrainSettings
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.store import Workspace

log = logging.getLogger("caia")


def _in_fold(label: str, fold: int | None) -> str:
    return f"{label} fold {fold}" if fold else label


class Plan:
    def __init__(self, workspace: Workspace, choices: Choices, device: str = "auto", preset: str = "default") -> None:
        self.workspace, self.choices, self.device = workspace, choices, device
        self.preprocess_settings = choices.settings(PreprocessSettings, preset)
        self.saliency_settings = choices.settings(SaliencySettings, preset)
        self.feature_settings = choices.settings(FeatureSettings, preset)
        self.train_settings = choices.settings(TrainSettings, choices.preset)
        self.sources = Sources(workspace, choices, self.preprocess_settings)
        self._epochs: dict[tuple[str, int | None], Step] = {}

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
        pictures = self.pictures  # planned first, so that the stored choices know them
        made = self.choices.carry_out(steps)
        self.workspace.ensure(pictures)
        if any(step.stage in ("saliency", "features") for step in steps):  # the picture files may be deleted next
            self.picture_steps.copies(self._viewers)
        return made

    def epochs(self, subject: str, fold: int | None = None) -> Step:
        """Each fold has epochs of its own, so that its test trials stay out of the whitener too."""
        settings, sources = self.preprocess_settings.for_subject(subject), self.sources
        if (subject, fold) not in self._epochs:
            fingerprints = sources.behind_epochs(subject)
            settings = settings if sources.holds_waveforms(subject) else settings.for_responses()
            if fold:
                settings = settings.model_copy(update={"folds": self.train_settings.folds, "fold": fold})

            def build(job: Job) -> dict[str, Any]:
                sources.require(subject)
                simulated = SIMULATED_MARK in fingerprints
                return build_with("preprocess.build:build_epochs", job, sources.dataset, subject, settings, simulated)

            about = build, _in_fold(subject, fold), settings.in_key()
            origin = sources.origin_of_epochs(subject)
            first, second = (Step("epochs", version, *about, {}, fingerprints, origin) for version in (1, 2))
            # Version 2 aligns trials, vets channels and filters apart. Version 1 serves where it cannot be made again.
            differs = settings.dataset in ALIGNED or (settings.filters and fold) or self._has_odd_channels(first)
            can_build = subject in sources.present and not sources.pictures_are_gone
            is_second = (differs and can_build) or self.workspace.path_of(second).exists()
            if is_second and can_build:
                with suppress(OSError):  # a workspace may be read-only
                    self.workspace.note_origin(first)
            self._epochs[subject, fold] = second if is_second else first
        return self._epochs[subject, fold]

    def _has_odd_channels(self, epochs: Step) -> bool:
        """Tell whether stored epochs were whitened with dead or wild channels, as they were before vetting."""
        with suppress(CaiaError):
            info = self.workspace.manifest(self.workspace.path_of(epochs)).info
            odd = info["quality"]["flat_channels"] or info["quality"]["noisy_channels"]
            return bool(odd) and info["release"] == "raw" and "left_out_channels" not in info["quality"]
        return False

    @cached_property
    def picture_steps(self) -> PictureSteps:
        fit = self.preprocess_settings.fit
        return PictureSteps(self.workspace, self.sources, self.choices, self._viewers, fit, self.device)

    @property
    def pictures(self) -> Step:
        return self.picture_steps.pictures

    @cached_property
    def saliency(self) -> Step:
        return self.picture_steps.saliency(self.saliency_settings)

    def _with_sharp(self, settings: FeatureSettings, alone: bool = False) -> dict[str, FeatureSettings]:
        """Return these features with those of the sharp picture, or the latter `alone`, if they can be had."""
        sharp = settings.sharp(self.sources.backbone(settings.backbone))
        step, other = (self.picture_steps.features(each, self.saliency_settings) for each in (sharp, settings))
        if self.sources.pictures_are_gone and not self.workspace.path_of(step).exists():
            log.warning("warning: the picture files are gone, so the features of the sharp picture are left out")
            return {"features": settings}
        return {"features": sharp} if alone or step.key == other.key else {"features": settings, "sharp": sharp}

    @cached_property
    def chosen_features(self) -> dict[str, FeatureSettings]:
        """What 'caia features' makes, by a model's name for each. The blur pair brings the sharp picture."""
        settings = self.feature_settings
        return self._with_sharp(settings) if settings.views == "pair" else {"features": settings}

    @cached_property
    def training_features(self) -> dict[str, FeatureSettings]:
        """The same, of the views that the model needs."""
        train = self.train_settings
        settings = self.feature_settings.model_copy(update={"views": train.views})
        if train.decoder == LINEAR and train.views == "original":
            return self._with_sharp(settings.model_copy(update={"views": "pair"}), alone=True)
        return self._with_sharp(settings) if train.solves else {"features": settings}

    def feature_steps(self, features: Mapping[str, FeatureSettings]) -> dict[str, Step]:
        return {name: self.picture_steps.features(each, self.saliency_settings) for name, each in features.items()}

    @cached_property
    def features(self) -> list[Step]:
        return list(self.feature_steps(self.chosen_features).values())

    @cached_property
    def _picture_inputs(self) -> tuple[dict[str, Step], dict[str, str]]:
        """What training reads of the pictures, and the digest of any weights that it starts from."""
        settings, steps, inputs = self.train_settings, self.picture_steps, {"pictures": self.pictures}
        if settings.blend != "pixels":
            return inputs | self.feature_steps(self.training_features), {}
        unblurred = SaliencySettings.checked({"w0": 0, "g": 0})  # makes the centre copy the picture itself
        inputs["saliency"] = steps.saliency(unblurred) if settings.fusion == "original" else self.saliency
        if settings.image_network == "small":
            return inputs, {}
        if self.feature_settings.backbone != CLIP_RN50:
            raise CaiaError(
                f"--blend pixels runs {CLIP_RN50}, but the chosen backbone is {self.feature_settings.backbone}. "
                "Run 'caia features', without --backbone, --weights and --layer, or use --blend features."
            )
        return inputs, {"weights": steps.weights_digest(BACKBONES[CLIP_RN50], self.feature_settings.weights)}

    def _teachers(self, subject: str) -> list[str]:
        settings, others = self.train_settings, [other for other in self.subjects if other != subject]
        if settings.pooled and not others:
            option = "--adapt" if settings.adapt else "--loso" if settings.loso else "--joint"
            raise CaiaError(
                f"{option} needs other subjects to train on, and the last preprocess command chose only {subject}. "
                f"Choose them all: 'caia preprocess {self.preprocess_settings.dataset}', without --subject."
            )
        return others if settings.loso else sorted([subject, *others]) if settings.joint else [subject]

    def model(self, subject: str, fold: int | None = None) -> Step:
        """A joint or calibrated model is made from a shared one, which is trained once."""
        settings, (pictures, weights) = self.train_settings, self._picture_inputs
        test, teachers = self.epochs(subject, fold), self._teachers(subject)
        pictures = pictures | self.picture_steps.copies({subject, *teachers}, bool(fold))
        taught: dict[str, Step] = {TRAINED_ON + teacher: self.epochs(teacher, fold) for teacher in teachers} | pictures
        inputs = taught | {TESTED_ON: test}
        label = _in_fold(f"{subject} {settings.split}" if settings.pooled else subject, fold)

        def clip_weights() -> Path | None:
            return (self.feature_settings.weights or BACKBONES[CLIP_RN50].download()) if weights else None

        def train(job: Job) -> dict[str, Any]:
            return build_with("train.build:build_model", job, settings, self.device, clip_weights)

        def finish(job: Job) -> dict[str, Any]:
            return build_with("train.personal:build_personal", job, settings, self.device)

        if not settings.joint and not settings.calibrated:
            return Step("model", 1, train, label, settings.in_key(), inputs, weights)
        common = {name: value for name, value in settings.in_key().items() if name not in CALIBRATION}
        everyone = taught | {f"{TESTED_ON} {teacher}": self.epochs(teacher, fold) for teacher in teachers}
        its_label, its_inputs = (label, inputs) if settings.loso else (_in_fold("joint", fold), everyone)
        shared = Step("shared", 1, train, its_label, common, its_inputs, weights)
        return Step("model", 1, finish, label, settings.in_key(), inputs | {"shared": shared})

    def all_epochs(self) -> list[Step]:
        return [self.epochs(subject) for subject in self.subjects]

    def models(self) -> list[Step]:
        return [step for subject in self.train_settings.subject or self.subjects for step in self.models_of(subject)]

    def models_of(self, subject: str) -> list[Step]:
        """Return the subject's model, or one for each fold."""
        folds = self.train_settings.folds
        return [self.model(subject, fold) for fold in range(1, folds + 1)] if folds else [self.model(subject)]

    def everything(self) -> list[Step]:
        """All steps up to the models, each after its inputs."""
        training, chosen = self.for_training(), self.choices.was_chosen
        # A preset may need none of what the earlier stages would make by default.
        earlier = [*(self.all_epochs() if training is self or chosen("preprocess") else []), self.pictures]
        earlier += [self.saliency] if chosen("saliency") else []
        earlier += self.features if chosen("features") else []
        goals = [*earlier, *training.models()]
        return list({step.key: step for goal in goals for step in goal.with_inputs()}.values())
