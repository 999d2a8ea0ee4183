"""Finds the recordings of THINGS-EEG2 (Gifford et al. 2022) in a folder."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from stages.datasets.folders import walk
from stages.datasets.settings import SourceSettings
from stages.datasets.things_images import ThingsImages, outside_pictures
from stages.datasets.things_releases import RecordingFile
from stages.datasets.trials import SPLITS, AbsentError, Split, Trials
from stages.errors import CaiaError, a_few

FILE_NAME = re.compile(r"(?:raw_eeg_|preprocessed_eeg_)?(train|test)(?:ing)?\.(?:npy|pt|pth|pkl)", re.IGNORECASE)
POSTERIOR = "P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2"


def _number_in(folder: Path, prefix: str) -> int | None:
    """The number of the 'sub-03' or 'ses-01' that this folder is, or sits directly in."""
    matches = (re.match(rf"{prefix}[-_]?(\d+)", part, re.IGNORECASE) for part in (folder.name, folder.parent.name))
    return next((int(match[1]) for match in matches if match), None)


class ThingsEeg:
    default_channels = tuple(POSTERIOR.split())

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self.root = settings.folder
        self._found: dict[str, list[tuple[Path, Split, int]]] = defaultdict(list)
        self._archives = []
        for folder, _, names in walk(self.root, outside_pictures):
            self._archives += [name for name in names if name.lower().endswith(".zip")]
            subject = _number_in(folder, "sub")
            for name in names:
                if subject is not None and (match := FILE_NAME.fullmatch(name)):
                    split: Split = "train" if match[1].lower() == "train" else "test"
                    self._found[f"sub-{subject:02d}"].append((folder / name, split, _number_in(folder, "ses") or 1))

    @property
    def subjects(self) -> list[str]:
        if not self._found:
            advice = f"Unpack {a_few(self._archives)}" if self._archives else "Download them from https://osf.io/3jk45/"
            raise AbsentError(
                f"Found no THINGS-EEG2 recordings (such as sub-01/ses-01/raw_eeg_training.npy) in {self.root}. "
                f"{advice}, or pass their folder with --source."
            )
        return sorted(self._found)

    @cached_property
    def pictures(self) -> ThingsImages:
        return ThingsImages(self._settings)

    def files(self, subject: str) -> list[Path]:
        return [file.path for file in self._open(subject)]

    def trials(self, subject: str) -> list[Trials]:
        return [file.trials(self.pictures, self._settings.day) for file in self._open(subject)]

    def _open(self, subject: str) -> list[RecordingFile]:
        days, wanted = self._settings.day, self._settings.release
        files = [
            RecordingFile(path, split, day)
            for path, split, day in self._found[subject]
            if not days or day in days or _number_in(path.parent, "ses") is None
        ]
        releases = sorted({file.release for file in files})
        if wanted and releases and wanted not in releases:
            raise CaiaError(f"{self.root} has {subject} as {a_few(releases, 5)}, not as {wanted}. Change --release.")
        if not wanted and len(releases) > 1:
            raise CaiaError(f"{self.root} has {subject} as {' and as '.join(releases)}. Choose one with --release.")
        files = [file for file in files if wanted in (None, file.release)]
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
