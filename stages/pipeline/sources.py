"""Fingerprints of the user's files. Where those are gone, the last ones seen stand in."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from stages.datasets import open_source
from stages.datasets.folders import require_downloaded
from stages.datasets.settings import PLACES, SourceSettings
from stages.datasets.simulate.mark import SIMULATED_MARK, is_simulated
from stages.datasets.trials import AbsentError, Shown, Source
from stages.errors import CaiaError, a_few
from stages.features.backbones import CLIP_RN50, RN50, Backbone
from stages.pipeline.choices import Choices
from stages.pipeline.digesting import picture_digests
from stages.pipeline.lazy import build_with
from stages.weights.published import Published
from stages.workspace.artifact import Manifest
from stages.workspace.checksums import digest_of_value
from stages.workspace.origins import Origin, Recorded
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

PICTURE_NAMES = "picture names"
SHOWN_VERSION = 2  # raise it when a reader would now find other pictures in the same files
BACKBONE_VERSION = 1  # raise it when a backbone would now be described otherwise
# These choose among the pictures that the trials name, and so do not change what they name.
LABELLING = {"concepts", "skip_missing_images", "concept_by", "test_concepts", "split_seed", "fit"}


class Sources:
    def __init__(self, workspace: Workspace, choices: Choices, settings: SourceSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._just_chosen = "preprocess" in choices.chosen_now
        self.dataset: Source = open_source(settings)
        self.seen, self._weights, self._reading = (
            choices.seen_at(settings),
            choices.seen.weights,
            choices.reading(settings),
        )
        self.place = {name: self._reading.get(name) for name in ("dataset", "source", "images", "table")}
        self._recordings, self._shown = cache(self._fingerprint), cache(self._recall_shown)

    def _made_here(self, stage: str) -> list[tuple[Manifest, Recorded]]:
        """The stage's artifacts that were made from this place, oldest first."""
        found = []
        for path in self._workspace.folders(stage):
            with suppress(CaiaError):
                origins = (origin for origin in self._workspace.origins(path) if origin.place == self.place)
                found += [(self._workspace.manifest(path), origin) for origin in origins]
        return sorted(found, key=lambda made: made[0].created)

    def _recall_epochs(self) -> None:
        """The choices know only the last reading, and none that a sweep made. The artifacts know each."""
        alike: dict[str, list[dict[str, str]]] = {}
        for manifest, _ in self._made_here("epochs"):
            if all(manifest.settings.get(name) == value for name, value in self._keyed.items()):
                alike.setdefault(manifest.info["subject"], []).append(manifest.sources)
        for subject, readings in alike.items():
            if subject not in self._listed and self.seen.recordings.get(subject) not in readings:
                self.seen.recordings[subject] = readings[-1]

    @cached_property
    def _keyed(self) -> dict[str, Any]:
        """The settings that decide which files are read, and what they are found to show."""
        keyed = self._settings.keyed(SourceSettings.FORMAT_1 - LABELLING - PLACES)
        return {name: value for name, value in keyed.items() if name in SourceSettings.model_fields}

    @cached_property
    def _listed(self) -> list[str]:
        with suppress(AbsentError):
            return self.dataset.subjects
        return []

    def _is_remnant(self, subject: str) -> bool:
        """Whether only unreadable parts of the recordings are left, such as headers without their samples."""
        before = self.seen.recordings.get(subject, {})
        if self._just_chosen or not before:
            return False
        try:
            if before.keys() - {PICTURE_NAMES, SIMULATED_MARK} - self.dataset.files(subject).keys():
                self.dataset.recordings(subject)
            return False
        except (CaiaError, OSError):
            origins = [origin for manifest, origin in self._made_here("epochs") if manifest.sources == before]
            return not origins or any(not os.path.lexists(file) for origin in origins for file in origin.files)

    @cached_property
    def present(self) -> list[str]:
        self._recall_epochs()
        if not self._listed and not self.seen.recordings:
            return self.dataset.subjects  # which says what is missing
        present = [subject for subject in self._listed if not self._is_remnant(subject)]
        if not present:
            log.info("%s has no recordings now; using those that were preprocessed", self.dataset.root)
        return present

    def origin_of_epochs(self, subject: str) -> Origin:
        return Origin(self.place, lambda: self.dataset.files(subject).values() if subject in self.present else ())

    def origin_of_pictures(self, subjects: Sequence[str]) -> Origin:
        return Origin(self.place, lambda: () if self.pictures_are_gone else self.picture_files(subjects).values())

    def behind_epochs(self, subject: str) -> dict[str, str]:
        """Epochs depend on what the pictures are called and how they are numbered, not on what they show."""
        if subject not in self.present and subject not in self.seen.recordings:
            known = ", ".join(sorted({*self.present, *self.seen.recordings}))
            published = self._settings.dataset.startswith("things")
            download = f" Or run: {self._settings.download_command([subject])}" if published else ""
            raise CaiaError(f"{self.dataset.root} has no {subject}. Give --subject one of: {known}.{download}")
        if self.pictures_are_gone and subject in self.seen.recordings:
            names = self.seen.recordings[subject][PICTURE_NAMES]
        else:
            names = digest_of_value(self.dataset.pictures.naming(self._shown(subject)))
        self.seen.recordings[subject] = self._recordings(subject) | {PICTURE_NAMES: names}
        return self.seen.recordings[subject]

    def _fingerprint(self, subject: str) -> dict[str, str]:
        if subject not in self.present:
            return {name: digest for name, digest in self.seen.recordings[subject].items() if name != PICTURE_NAMES}
        files, digests = self.dataset.files(subject), self._workspace.digests
        marked = is_simulated(next(iter(files.values())).parent, lambda path: digests.of({"": path})[""])
        return digests.of(files) | ({SIMULATED_MARK: "present"} if marked else {})

    def _recall_shown(self, subject: str) -> list[Shown]:
        """Reading it from the recordings takes seconds, and they may be gone."""
        if not self.dataset.names_pictures:
            return []

        def read() -> list[Shown]:
            self.require(subject)
            return self.dataset.shown(subject)

        def recall(version: int) -> list[Shown]:
            question = [version, subject, self._keyed, self._recordings(subject)]
            return list(map(Shown._make, self._workspace.notes.recall(question, read)))

        if subject not in self.present and not self._has_aligned_epochs(subject):
            with suppress(AbsentError):  # what the first release found in them, which its epochs go by
                return recall(1)
        return recall(SHOWN_VERSION)

    def _has_aligned_epochs(self, subject: str) -> bool:
        return any(made.info["subject"] == subject and made.stage_version > 1 for made, _ in self._made_here("epochs"))

    def holds_waveforms(self, subject: str) -> bool:
        """Tell whether a subject's files hold EEG or MEG. Only an array can hold anything else."""
        files = self._recordings(subject)
        if self._settings.dataset != "custom" or not any(name.lower().endswith(".npy") for name in files):
            return True

        def read() -> bool:
            self.require(subject)
            return any(recording.is_waveform for recording in self.dataset.recordings(subject))

        try:
            return self._workspace.notes.recall(["waveforms", files], read)
        except AbsentError:  # preprocessed by a release that took every array for a waveform
            return True

    def require(self, subject: str) -> None:
        if subject not in self.present and (not self._just_chosen or self.dataset.subjects):  # which may say more
            raise AbsentError(
                f"{subject} must be preprocessed again, but {self.dataset.root} no longer has its recordings. "
                "Pass their new folder to 'caia preprocess' with --source."
            )

    @cached_property
    def pictures_are_gone(self) -> bool:
        try:
            found = self.dataset.pictures
            self.seen.settings = self._reading
            return not found
        except AbsentError:
            if not self.seen.pictures and (made := self._made_here("pictures")):
                self.seen.pictures, self.seen.settings = made[-1][0].key, self._reading
            elsewhere = self.seen.settings.get("images") != self.place["images"]  # a wrong --images is no loss
            if not self.seen.pictures or elsewhere:
                raise
            log.info("the picture files are gone; using those that were seen last")
            return True

    def picture_files(self, subjects: Sequence[str]) -> dict[str, str]:
        """The path of each image id that these subjects saw."""
        files: dict[str, str] = {}
        for shown in map(self._shown, subjects) if self.dataset.names_pictures else [[]]:
            files |= self.dataset.pictures.files(shown)
        return files

    def labels(self, subject: str) -> Sequence[tuple[str, str, str]]:
        return self.dataset.pictures.labels(self._shown(subject))

    def pictures(self, subjects: Sequence[str]) -> dict[str, str]:
        """The content digest of each."""
        if self.pictures_are_gone:
            return self._workspace.get(self.seen.pictures, "pictures").manifest.sources
        try:
            return picture_digests(self._workspace, self.picture_files(subjects))
        except FileNotFoundError as error:
            require_downloaded([Path(error.filename)])
            raise

    def _facts(self, backbone: str) -> dict[str, Any]:
        """Kept, so that later plans need no torch."""
        question = [BACKBONE_VERSION, "backbone", backbone]
        return self._workspace.notes.recall(question, lambda: build_with("features.library:describe", backbone))

    def backbone(self, name: str) -> Backbone:
        return RN50 if name == CLIP_RN50 else Backbone.described(self._facts(name))

    def pinned(self, name: str) -> Backbone:
        """The backbone with the weights that the hub had when this workspace first used them."""
        backbone = self.backbone(name)
        published = backbone.published
        if published.digest:
            return backbone
        facts = self._facts(name)
        if not published.repository:
            others = f", or choose from: {a_few(facts['variants'], 12)}" if facts["variants"] else ""
            raise CaiaError(f"{name} names no weights on the Hugging Face hub. Give --weights FILE{others}.")
        question = ["weights", published.repository, facts["files"]]
        pin = self._workspace.notes.recall(question, lambda: published.pin(facts["files"]))
        return replace(backbone, published=replace(published, **pin))

    def weights(self, path: Path, name: str, published: Published) -> str:
        """The file's digest, of the same kind as the published one."""
        known = self._weights
        if path.is_file():
            # Also remembered under the workspace's cached digest, so that an unchanged file is not read again.
            content = f"{published.network} {self._workspace.digests.of({name: path})[name]}"
            known[name] = known[content] = known.get(content) or published.checksum(path)
        elif name not in known:
            raise CaiaError(f"There is no weights file {path}. Check --weights.")
        return known[name]
