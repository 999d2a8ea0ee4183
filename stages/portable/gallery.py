"""Takes any folder of pictures through the picture stages that a model was trained with."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from stages.datasets.catalogue import Catalogue
from stages.datasets.settings import SourceSettings
from stages.datasets.trials import AbsentError
from stages.errors import CaiaError
from stages.features.artifact import PictureRows
from stages.features.settings import FeatureSettings
from stages.pipeline.choices import Choices
from stages.pipeline.digesting import picture_digests
from stages.pipeline.picture_steps import PictureSteps
from stages.pipeline.sources import Sources
from stages.portable.folder import Model, network_file
from stages.saliency.settings import SaliencySettings
from stages.weights.published import Published
from stages.workspace.artifact import Artifact
from stages.workspace.store import Workspace

MOST_PICTURES = 200_000  # 16 KB of memory each


class _Folder(Sources):
    def __init__(self, workspace: Workspace, choices: Choices, folder: Path, model: Model) -> None:
        super().__init__(workspace, choices, SourceSettings.checked({"dataset": "custom", "source": folder}))
        self.pictures_are_gone = False
        self._folder = folder
        self._digests = {network_file(stage): digest for stage, digest in model.card.pictures.networks.items()}

    @cached_property
    def files(self) -> dict[str, str]:
        try:
            files = Catalogue(self._folder).paths
        except AbsentError:
            files = {}
        if not 2 <= len(files) <= MOST_PICTURES:
            raise CaiaError(
                f"{self._folder} has {len(files):,} pictures. Give --gallery a folder with 2 to {MOST_PICTURES:,}."
            )
        return dict(sorted(files.items()))

    def picture_files(self, subjects: Sequence[str]) -> dict[str, str]:
        return self.files

    def pictures(self, subjects: Sequence[str]) -> dict[str, str]:
        return picture_digests(self._workspace, self.files)

    def weights(self, path: Path, name: str, published: Published) -> str:
        """That of the file it was copied from, so that features made in training are found again."""
        return self._digests[path.name]


def gallery_rows(model: Model, folder: Path, workspace: Workspace, device: str) -> tuple[list[str], PictureRows]:
    """Each picture's path inside the folder, and its cached features. The current choices stay as they are."""
    wanted, choices = model.card.pictures, Choices(workspace, use_config=False)
    sources = _Folder(workspace, choices, folder.expanduser().resolve(), model)
    steps = PictureSteps(workspace, sources, choices, [], wanted.fit, device)
    weights = {stage: {"weights": model.folder.resolve() / network_file(stage)} for stage in wanted.networks}
    saliency = SaliencySettings.checked((wanted.saliency or {}) | weights.get("saliency", {}))

    def features(settings: dict[str, Any]) -> Artifact:
        return workspace.ensure(
            steps.features(FeatureSettings.checked(settings | weights.get("features", {})), saliency)
        )

    stored = features(wanted.features) if wanted.features else workspace.ensure(steps.saliency(saliency))
    rows = PictureRows(stored, workspace.ensure(steps.pictures), features(wanted.sharp) if wanted.sharp else None)
    workspace.digests.save()
    workspace.notes.save()
    return list(sources.files), rows
