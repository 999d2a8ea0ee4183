"""The steps from prepared responses to redrawn pictures that the current choices call for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.config import Values
from stages.pipeline.judging import quality_step
from stages.pipeline.lazy import build_with
from stages.pipeline.preparing import prepared_steps, review_of
from stages.pipeline.refining import Refining
from stages.reconstruct.checkpoint import VDVAE
from stages.reconstruct.metrics.settings import QualitySettings
from stages.reconstruct.settings import EncodeSettings, FitSettings
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.store import Workspace


def _step(
    stage: str,
    function: str,
    arguments: Sequence[Any],
    label: str,
    settings: Values,
    inputs: Mapping[str, Step | Artifact],
) -> Step:
    def build(job: Job) -> dict[str, Any]:
        return build_with(f"reconstruct.{function}", job, *arguments)

    return Step(stage, 1, build, label, settings, inputs)


def _checkpoint_digest(workspace: Workspace, choices: Choices, path: Path | None) -> str:
    if path is None:
        raise CaiaError(f"VDVAE needs its checkpoint. {VDVAE.advice}")
    name = choices.portable(path)
    if path.is_file():
        choices.seen.weights[name] = workspace.digests.of({name: path})[name]
    elif name not in choices.seen.weights:
        raise CaiaError(f"There is no weights file {path}. {VDVAE.advice}")
    return choices.seen.weights[name]


class Redrawing:
    def __init__(self, workspace: Workspace, choices: Choices, device: str = "auto") -> None:
        self.workspace, self.choices, self.device = workspace, choices, device
        self.encode_settings = choices.settings(EncodeSettings)
        self.fit_settings = choices.settings(FitSettings).resolved(self.encode_settings.model)

    @cached_property
    def prepared(self) -> dict[str, Step]:
        return {step.label: step for step in prepared_steps(self.workspace, self.choices)}

    def subjects(self, only: Sequence[str] = ()) -> list[str]:
        for subject in only:
            if subject not in self.prepared:
                raise CaiaError(
                    f"The prepared subjects are {', '.join(self.prepared)}, not {subject}. "
                    f"Add it with 'caia reconstruct prepare --subject {' '.join([*self.prepared, subject])}'."
                )
        return list(only or self.prepared)

    @cached_property
    def _weights(self) -> str | None:
        encode = self.encode_settings
        return _checkpoint_digest(self.workspace, self.choices, encode.weights) if encode.model == "vdvae" else None

    def _coding(
        self, stage: str, function: str, subject: str, inputs: dict[str, Step], *more: Any, **settings: Any
    ) -> Step:
        """A step that runs the latent model."""
        encode, given = self.encode_settings, {"prepared": self.prepared[subject]}
        if encode.model == "pca":
            basis = _step("basis", "pca:build_basis", [encode.components], subject, encode.in_key(), given)
            given = given | {"basis": basis}
        step = _step(stage, function, [encode, self.device, *more], subject, encode.in_key() | settings, given | inputs)
        return replace(step, sources={"weights": self._weights} if self._weights else {})

    def latents(self, subject: str) -> Step:
        return self._coding("latents", "encode:build_latents", subject, {}, self._weights)

    def _targets(self, subject: str) -> dict[str, Step]:
        fit, inputs = self.fit_settings, {"latents": self.latents(subject)}
        if not fit.bands:
            return inputs
        gains = self._coding("filter", "gains:build_filter", subject, inputs, fit, **fit.of_filter())
        filtered = self._coding("filtered", "encode:build_latents", subject, {"filter": gains}, self._weights)
        return inputs | {"filter": gains, "filtered": filtered}

    def fit(self, subject: str) -> Step:
        settings, inputs = self.fit_settings, {**self.latents(subject).inputs, **self._targets(subject)}
        return _step("fit", "fit:build_fit", [settings], subject, settings.of_regressors(), inputs)

    def redrawn(self, subject: str) -> Step:
        inputs = self._targets(subject) | {"fit": self.fit(subject)}
        return self._coding("redrawn", "decode:build_redrawn", subject, inputs)

    def all_redrawn(self, only: Sequence[str] = ()) -> list[Step]:
        return [self.redrawn(subject) for subject in self.subjects(only)]

    def scored(self, subject: str, refine: bool | None = None, settings: QualitySettings | None = None) -> Step:
        """The scores, with those of refined pictures if wanted. By default, if they have been made."""
        refining = Refining(self)
        refined = refining.finished(subject) if refine is None else refining.refined(subject) if refine else None
        step = quality_step(self.workspace, self.redrawn(subject), settings, refined, self.device)
        review = review_of(self.workspace, self.prepared[subject])  # its earlier scores took no account of these
        return replace(step, settings={**step.settings, **review}) if any(review.values()) else step

    def carry_out(self, steps: Sequence[Step]) -> list[Artifact]:
        return self.choices.carry_out(steps)
