"""Finds the recordings of THINGS-EEG2 (Gifford et al. 2022) in a folder."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from stages.datasets.dictionaries import choose_release
from stages.datasets.folders import number_in, require_downloaded, walk
from stages.datasets.settings import SourceSettings
from stages.datasets.things_images import ThingsImages, outside_pictures
from stages.datasets.things_releases import RecordingFile
from stages.datasets.trials import SPLITS, AbsentError, Recording, Shown, Split, Trials
from stages.errors import CaiaError, a_few

FILE_NAME = re.compile(r"(?:raw_eeg_|preprocessed_eeg_)?(train|test)(?:ing)?\.(?:npy|pt|pth|pkl)", re.IGNORECASE)


class ThingsEeg:
    names_pictures = False

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self.root = settings.folder
        self._found: dict[str, list[tuple[Path, Split, int]]] = defaultdict(list)
        self._archives = []
        self.unusable: dict[str, str] = {}
        for folder, _, names in walk(self.root, outside_pictures):
            self._archives += [name for name in names if name.lower().endswith(".zip")]
            subject = number_in(folder, "sub")
            for name in names:
                if subject is not None and (match := FILE_NAME.fullmatch(name)):
                    split: Split = "train" if match[1].lower() == "train" else "test"
                    self._found[f"sub-{subject:02d}"].append((folder / name, split, number_in(folder, "ses") or 1))

    @property
    def subjects(self) -> list[str]:
        if not self._found:
            advice = f"Unpack {a_few(self._archives)}, pass" if self._archives else "Pass"
            raise AbsentError(
                f"Found no THINGS-EEG2 recordings (such as sub-01/ses-01/raw_eeg_training.npy) in {self.root}. "
                f"{advice} their folder with --source, or run: {self._settings.download_command()}"
            )
        return sorted(self._found)

    @cached_property
    def pictures(self) -> ThingsImages:
        return ThingsImages(self._settings)

    def files(self, subject: str) -> dict[str, Path]:
        return {f"{file.path.parent.name}/{file.path.name}": file.path for file in self._open(subject)}

    def recordings(self, subject: str) -> list[Recording]:
        return [file.recording for file in self._open(subject)]

    def shown(self, subject: str) -> list[Shown]:
        return []

    def trials(self, subject: str) -> list[Trials]:
        return [file.trials(self.pictures, self._settings.day) for file in self._open(subject)]

    def _open(self, subject: str) -> list[RecordingFile]:
        days = self._settings.day
        require_downloaded(path for path, _, _ in self._found[subject])
        files = [
            RecordingFile(path, split, day)
            for path, split, day in self._found[subject]
            if not days or day in days or number_in(path.parent, "ses") is None
        ]
        release = files and choose_release({file.release for file in files}, self._settings, subject)
        files = [file for file in files if file.release == release]
        recorded = {file.day for file in files}
        if not files or (files[0].release == "raw" and not recorded.issuperset(days)):
            raise CaiaError(f"{self.root} has no day {min(set(days) - recorded)} of {subject}. Choose another --day.")
        for day in sorted(recorded):
            for split in SPLITS:
                paths = [str(file.path) for file in files if (file.day, file.split) == (day, split)]
                if len(paths) > 1:
                    raise CaiaError(f"Found {subject} twice: {a_few(paths)}. Pass one folder with --source.")
                if not paths:
                    folder = next(file.path.parent for file in files if file.day == day)
                    raise CaiaError(
                        f"{folder} lacks its {split} file. Download it, or leave it out with --day or --subject."
                    )
        return sorted(files, key=lambda file: (file.day, file.split != "train"))
