"""Plans the second stage: guides -> predicted -> refined."""

from collections.abc import Iterable
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stages.errors import CaiaError
from stages.pipeline.lazy import build_with
from stages.reconstruct.refine.settings import RefineSettings
from stages.reconstruct.refine.sources import SOURCES, locate
from stages.workspace.artifact import Artifact, Job, Step
from stages.workspace.checksums import digest_of_value

if TYPE_CHECKING:
    from stages.pipeline.redrawing import Redrawing

ENCODERS = {"image": ["image_encoder"], "text": ["text_encoder", "tokenizer"]}
SAMPLING = {"generator", "steps", "strength", "guidance", "text_mix", "seed"}


def require_libraries() -> None:
    for library in ("diffusers", "transformers"):
        if not find_spec(library):
            raise CaiaError(f'Refining needs {library}. In caia\'s folder, run: pip install ".[reconstruct]"')


def _build(function: str, arguments: Iterable[Any], job: Job) -> dict[str, Any]:
    require_libraries()
    return build_with(f"reconstruct.refine.{function}", job, *arguments)


class Refining:
    def __init__(self, plan: "Redrawing") -> None:
        self._plan, self.settings = plan, plan.choices.settings(RefineSettings)
        self._locate = partial(locate, self.settings)

    @cached_property
    def _digests(self) -> dict[str, str]:
        """Of each part. They are remembered, so that finished pictures outlive the weights."""
        choices, settings = self._plan.choices, self.settings
        names: dict[str, str] = {}
        for source in SOURCES[settings.generator]:
            named = getattr(settings, source.option)
            place = choices.portable(named) if named else source.repository
            names |= {part.rpartition("/")[2]: f"{place}/{part}" for part in source.parts}
        try:
            for part, paths in self._locate().items():
                files = self._plan.workspace.digests.of({path.name: path for path in paths})
                choices.seen.weights[names[part]] = digest_of_value(files)
        except CaiaError:
            if not choices.seen.weights.keys() >= set(names.values()):
                raise
        return {part: choices.seen.weights[name] for part, name in names.items()}

    def _guides(self, subject: str, kind: str) -> Step:
        generator, sources = self.settings.generator, {part: self._digests[part] for part in ENCODERS[kind]}
        arguments = kind, generator, self._locate, digest_of_value(sources), self._plan.device
        build, inputs = partial(_build, "guides:build_guides", arguments), {"prepared": self._plan.prepared[subject]}
        return Step("guides", 1, build, f"{subject} {kind}", {"generator": generator}, inputs, sources)

    def _refined(self, subject: str, prepared: Artifact) -> Step:
        settings, alphas = self.settings, {"image": self.settings.image_alpha}
        if prepared.info["captions"] and settings.text_mix:
            alphas["text"] = settings.text_alpha
        inputs: dict[str, Step | Artifact] = {kind: self._guides(subject, kind) for kind in alphas}
        predict = partial(_build, "guides:build_predicted", [alphas])
        chosen = {f"{kind}_alpha": alpha for kind, alpha in alphas.items()}
        predicted = Step("predicted", 1, predict, subject, chosen, inputs | {"prepared": prepared})
        paint = partial(_build, "build:build_refined", [settings, self._locate, self._plan.device])
        sampling = settings.keyed(SAMPLING) | ({} if "text" in alphas else {"text_mix": 0.0})
        inputs = {"prepared": prepared, "redrawn": self._plan.redrawn(subject), "predicted": predicted}
        return Step("refined", 1, paint, subject, sampling, inputs, self._digests)

    def refined(self, subject: str) -> Step:
        """Prepares the subject if need be, because the steps depend on whether there are captions."""
        _ = self._digests  # missing weights are refused before any work
        return self._refined(subject, self._plan.workspace.ensure(self._plan.prepared[subject]))

    def finished(self, subject: str) -> Artifact | None:
        """The refined pictures of the current choices, if they have been made. Builds nothing."""
        workspace = self._plan.workspace
        prepared = workspace.find(self._plan.prepared[subject]) if any(workspace.folders("refined")) else None
        try:
            return workspace.find(self._refined(subject, prepared)) if prepared else None
        except CaiaError:  # weights that were never there have made nothing
            return None
