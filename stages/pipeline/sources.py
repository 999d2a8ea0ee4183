"""Fingerprints of the user's files. Where those are gone, the last ones seen stand in."""

import logging
from functools import cached_property
from pathlib import Path

from stages.datasets import DATASETS
from stages.datasets.settings import SourceSettings
from stages.datasets.simulate.mark import SIMULATED_MARK, simulated_files
from stages.datasets.trials import AbsentError, Source
from stages.errors import CaiaError
from stages.pipeline.choices import Choices, Seen
from stages.weights.published import Published
from stages.workspace.digests import digest_of_value
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

MARK_LEVELS = 4  # the simulator's mark lies at most this many folders above a recording


class Sources:
    def __init__(self, workspace: Workspace, choices: Choices, settings: SourceSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._just_chosen = "preprocess" in choices.chosen_now
        self.dataset: Source = DATASETS[settings.dataset](settings)
        folder = choices.portable(settings.folder)
        if choices.seen.source != folder:
            choices.seen = Seen(source=folder, weights=choices.seen.weights)
        self.seen = choices.seen

    @cached_property
    def present(self) -> list[str]:
        try:
            return self.dataset.subjects
        except AbsentError:
            if not self.seen.recordings or (self._just_chosen and not self._settings.subject):
                raise
            log.info("%s has no recordings now; using those that were preprocessed", self.dataset.root)
            return []

    def behind_epochs(self, subject: str) -> dict[str, str]:
        return self._recordings(subject) | {"picture names": self._picture_names}

    def _recordings(self, subject: str) -> dict[str, str]:
        if subject in self.present:
            files = self.dataset.files(subject)
            # Named by what they are, not where, so that moving them changes no key.
            digests = self._workspace.digests.of({f"{path.parent.name}/{path.name}": path for path in files})
            marks = (folder / SIMULATED_MARK for folder in files[0].parents[:MARK_LEVELS])
            marked = any(mark.exists() and self._still_applies(mark) for mark in marks)
            self.seen.recordings[subject] = digests | ({SIMULATED_MARK: "present"} if marked else {})
        elif subject not in self.seen.recordings:
            known = ", ".join(sorted({*self.present, *self.seen.recordings}))
            raise CaiaError(f"{self.dataset.root} has no {subject}. Give --subject one of: {known}.")
        return self.seen.recordings[subject]

    def _still_applies(self, mark: Path) -> bool:
        """Real data may since have taken the place of every simulated file."""
        digests = self._workspace.digests
        written = simulated_files(mark)
        return not written or any(
            (mark.parent / name).is_file() and digests.of({name: mark.parent / name})[name] == digest
            for name, digest in written.items()
        )

    def require(self, subject: str) -> None:
        if subject not in self.present:
            raise CaiaError(
                f"{subject} must be preprocessed again, but {self.dataset.root} no longer has its recordings. "
                "Pass their new folder to 'caia preprocess' with --source."
            )

    @cached_property
    def _pictures_are_gone(self) -> bool:
        try:
            return not self.dataset.pictures.files
        except AbsentError:
            if self._just_chosen or not self.seen.pictures:
                raise
            log.info("the picture files are gone; using those that were seen last")
            return True

    @cached_property
    def pictures(self) -> dict[str, str]:
        """The content digest of each image id."""
        if self._pictures_are_gone:
            return self._workspace.get(self.seen.pictures, "pictures").manifest.sources
        return self._workspace.digests.of(self.dataset.pictures.files)

    @cached_property
    def _picture_names(self) -> str:
        """Epochs depend on what the pictures are called and how they are numbered, not on what they show."""
        if not self._pictures_are_gone:
            numbering = self.dataset.pictures.numbering()
            names = [sorted(self.dataset.pictures.files), None if isinstance(numbering, str) else numbering]
            self.seen.picture_names = digest_of_value(names)
        return self.seen.picture_names

    def weights(self, path: Path, name: str, published: Published) -> str:
        """The file's digest, of the same kind as the published one."""
        known = self.seen.weights
        if path.is_file():
            # Also remembered under the workspace's cached digest, so that an unchanged file is not read again.
            content = f"{published.network} {self._workspace.digests.of({name: path})[name]}"
            known[name] = known[content] = known.get(content) or published.checksum(path)
        elif name not in known:
            raise CaiaError(f"There is no weights file {path}. Check --weights.")
        return known[name]
