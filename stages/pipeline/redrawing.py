"""The steps from prepared responses to redrawn pictures that the current choices call for."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.pipeline.lazy import build_with
from stages.reconstruct.checkpoint import checkpoint_digest
from stages.reconstruct.prepare.steps import prepared_steps
from stages.reconstruct.settings import EncodeSettings, FitSettings
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.store import Workspace


def _step(stage: str, function: str, arguments: Sequence[Any], label: str, **identity: Any) -> Step:
    def build(job: Job) -> dict[str, Any]:
        return build_with(f"reconstruct.{function}", job, *arguments)

    return Step(stage, 1, build, label, **identity)


class Redrawing:
    def __init__(self, workspace: Workspace, choices: Choices, device: str = "auto") -> None:
        self.workspace, self.choices, self.device = workspace, choices, device
        self.encode_settings, self.fit_settings = choices.settings(EncodeSettings), choices.settings(FitSettings)

    @cached_property
    def prepared(self) -> dict[str, Step]:
        return {step.label: step for step in prepared_steps(self.workspace, self.choices)}

    def subjects(self, only: Sequence[str] = ()) -> list[str]:
        for subject in only:
            if subject not in self.prepared:
                raise CaiaError(
                    f"The prepared subjects are {', '.join(self.prepared)}, not {subject}. "
                    "Choose it with 'caia reconstruct prepare'."
                )
        return list(only or self.prepared)

    def _coding(self, stage: str, function: str, subject: str, inputs: dict[str, Step], **identity: Any) -> Step:
        """A step that runs the latent model."""
        encode, inputs, sources = self.encode_settings, inputs | {"prepared": self.prepared[subject]}, {}
        if encode.model == "pca":
            only = {"prepared": self.prepared[subject]}
            inputs["basis"] = _step(
                "basis", "pca:build_basis", [encode.components], subject, settings=encode.in_key(), inputs=only
            )
        else:
            sources["weights"] = checkpoint_digest(self.workspace, self.choices, encode.weights)
        step = partial(_step, stage, function, [encode, self.device, *identity.get("arguments", [])], subject)
        return step(settings=encode.in_key() | identity.get("settings", {}), inputs=inputs, sources=sources)

    def latents(self, subject: str) -> Step:
        return self._coding("latents", "encode:build_latents", subject, {})

    def _targets(self, subject: str) -> dict[str, Step]:
        fit, inputs = self.fit_settings, {"latents": self.latents(subject)}
        if not fit.bands:
            return inputs
        gains = self._coding("filter", "gains:build_filter", subject, inputs, arguments=[fit], settings=fit.of_filter())
        filtered = self._coding("filtered", "encode:build_latents", subject, {"filter": gains})
        return inputs | {"filter": gains, "filtered": filtered}

    def fit(self, subject: str) -> Step:
        alpha, rescale = self.fit_settings.alpha, self.fit_settings.rescale
        rescaled = self.encode_settings.model == "vdvae" if rescale == "auto" else rescale == "held-out"
        settings = {"alpha": alpha, "rescale": "held-out" if rescaled else "none"}
        inputs = self._targets(subject) | {"prepared": self.prepared[subject]}
        return _step("fit", "fit:build_fit", [alpha, rescaled], subject, settings=settings, inputs=inputs)

    def redrawn(self, subject: str) -> Step:
        inputs = self._targets(subject) | {"fit": self.fit(subject)}
        return self._coding("redrawn", "decode:build_redrawn", subject, inputs)

    def all_redrawn(self, only: Sequence[str] = ()) -> list[Step]:
        return [self.redrawn(subject) for subject in self.subjects(only)]

    def carry_out(self, steps: Sequence[Step]) -> list[Artifact]:
        """Build the steps, and make their settings the current choice, unless bad input stops all of them."""
        undo = self.choices.save()
        try:
            return [self.workspace.ensure(step) for step in steps]
        except CaiaError:
            if self.workspace.built.isdisjoint(step.key for step in steps):
                undo()
            raise
