"""The steps from pictures to features. They depend on the set of picture contents, not on names or folders."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.features.settings import FeatureSettings
from stages.pipeline.choices import Choices
from stages.pipeline.copies import Pairs, copies_among, copies_step
from stages.pipeline.lazy import build_with
from stages.pipeline.sources import PICTURE_NAMES, Sources
from stages.saliency.backends import U2NET
from stages.saliency.settings import SaliencySettings
from stages.weights.published import Published
from stages.workspace.artifact import Job, Step
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace


class PictureSteps:
    def __init__(
        self, workspace: Workspace, sources: Sources, choices: Choices, viewers: Sequence[str], fit: str, device: str
    ) -> None:
        self._sources, self._choices, self._viewers, self._fit, self._device = sources, choices, viewers, fit, device
        self._workspace = workspace

    @cached_property
    def pictures(self) -> Step:
        digests = self._sources.pictures(self._viewers)
        origin = self._sources.origin_of_pictures(self._viewers)
        step = Step("pictures", 1, lambda _: {"pictures": len(digests)}, sources=digests, origin=origin)
        self._sources.seen.pictures = step.key
        return step

    @cached_property
    def _content(self) -> dict[str, str]:
        return {"pictures": digest_of_value(sorted(set(self.pictures.sources.values())))}

    def _files(self) -> dict[str, str]:
        """The path of each picture, by the digest of its content."""
        digests = self.pictures.sources
        return {digests[image]: path for image, path in self._sources.picture_files(self._viewers).items()}

    @cached_property
    def _copied(self) -> Pairs:
        """The pictures that are copies of another. One whose file has several names is paired with itself."""
        digests = self.pictures.sources.values()
        try:
            pairs = copies_among(self._workspace, digests, self._files)
        except AbsentError:  # they were deleted before any search, so scoring will say that none was made
            return []
        return sorted(pairs + [[digest, digest] for digest, names in Counter(digests).items() if names > 1])

    def _labels(self, subjects: Iterable[str]) -> Iterator[Sequence[str]]:
        """Each picture's digest, concept and split. They are kept, since the files may go."""
        sources, named = self._sources, self._sources.dataset.names_pictures
        for subject in subjects if named else [""]:
            question = ["labels", sources.behind_epochs(subject)[PICTURE_NAMES] if named else self.pictures.key]
            with suppress(AbsentError):
                for image, *rest in self._workspace.notes.recall(question, partial(sources.labels, subject)):
                    yield self.pictures.sources[image], *rest

    def copies(self, subjects: Iterable[str], in_folds: bool = False) -> dict[str, Step]:
        """Return a model's input of the copies that it must keep apart. Without any, it has none, and keeps its key."""
        step = copies_step(self._copied, self._labels(subjects), in_folds) if self._copied else None
        return {"copies": step} if step else {}

    def weights_digest(self, published: Published, local: Path | None) -> str:
        return self._sources.weights(local, self._choices.portable(local), published) if local else published.digest

    def saliency(self, settings: SaliencySettings) -> Step:
        weights = self.weights_digest(U2NET, settings.weights) if settings.needs_weights else None

        def build(job: Job) -> dict[str, Any]:
            arguments = self._files(), settings, self._fit, weights, self._device
            return build_with("saliency.build:build_saliency", job, *arguments)

        sources = self._content | ({"weights": weights} if weights else {})
        return Step("saliency", 1, build, settings=settings.in_key() | {"fit": self._fit}, sources=sources)

    def _learned(self, key: str) -> dict[str, Any]:
        """Kept, so that the features outlive the fit."""

        def read() -> dict[str, Any]:
            fit = self._workspace.get(key, "fit")
            if not fit.info["gains"]:
                raise CaiaError(f"The fit {fit.key} has no filter. Make one with 'caia reconstruct fit --bands 8'.")
            gains = {"gains": fit.info["gains"], "gains_size": round(2 * fit.info["band_edges"][-1])}
            return {"fit": fit.key, "prepared": fit.manifest.inputs["prepared"], "settings": gains}

        return self._workspace.notes.recall(["gains", key], read)

    def features(self, settings: FeatureSettings, saliency: SaliencySettings, rows: slice = slice(None)) -> Step:
        name = settings.backbone
        settings = settings.resolved(self._sources.backbone(name))  # refuses a wrong layer before any download
        backbone = self._sources.backbone(name) if settings.weights else self._sources.pinned(name)
        weights, from_pairs = self.weights_digest(backbone.published, settings.weights), settings.views == "pair"
        sources, learned = {"weights": weights}, self._learned(settings.gains_from) if settings.gains_from else None
        if learned:
            settings, sources = settings.model_copy(update=learned["settings"]), sources | {"fit": learned["fit"]}

        def build(job: Job) -> dict[str, Any]:
            files, origin = {} if from_pairs and not learned else self._files(), {}
            prepared = self._workspace.get(learned["prepared"], "prepared") if learned else None
            arguments = settings, backbone, weights, files, self._fit, rows, self._device
            info = build_with("features.build:build_features", job, *arguments)
            if learned:
                origin = {"fit": learned["fit"]} | build_with("features.build:mark_taught", job, prepared, files)
            return info | ({"gains_from": origin} if origin else {})

        step = partial(Step, "features", 2, build)
        if from_pairs:
            inputs = {"saliency": self.saliency(saliency)}
            return step(settings=settings.in_key(), inputs=inputs, sources=sources)
        return step(settings=settings.in_key() | {"fit": self._fit}, sources=self._content | sources)

    def feature_shards(self, settings: FeatureSettings, saliency: SaliencySettings, count: int) -> list[Step]:
        """At most `count` steps that share out the rows. Once they are built, the features step only copies."""
        from stages.workspace.rows import shards  # Zarr is slow to import

        return [
            replace(self.features(settings, saliency, rows), label=f"rows {rows.start + 1}-{rows.stop}")
            for rows in shards(len(set(self.pictures.sources.values())), count)
        ]
