"""Any BIDS EEG or MEG data set whose events name a picture file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from stages.datasets.catalogue import Catalogue, ThingsCatalogue, is_picture
from stages.datasets.folders import walk
from stages.datasets.formats import is_recording_folder, parts_of, recordings_among, stem_and_ending
from stages.datasets.matching import match
from stages.datasets.named import NamedSource, Run
from stages.datasets.naming import day_numbers
from stages.datasets.sensors import with_sidecar
from stages.datasets.tables import Table, named_columns, wanted_columns
from stages.datasets.trials import Continuous, Recording
from stages.errors import CaiaError, a_few
from stages.settings import subject_name

SIDECARS = ("events.tsv", "events.tsv.gz", "channels.tsv")


def entity(path: Path, key: str) -> str:
    found = re.search(rf"(?:^|_){key}-([^\W_]+)", path.name)
    return found[1].lower() if found else ""


def _in_raw_tree(name: str) -> bool:
    return (name.startswith(("sub-", "ses-")) or name in ("eeg", "meg")) and not is_recording_folder(name)


def sidecar(recording: Path, suffix: str) -> Path | None:
    """The table that applies to a recording under BIDS's inheritance rules."""
    from mne_bids import get_bids_path_from_fname

    from stages.datasets.recordings import reading

    with reading(recording):
        path = get_bids_path_from_fname(recording, check=False)
        found = (path.find_matching_sidecar(suffix, ending, on_error="ignore") for ending in (".tsv", ".tsv.gz"))
        return next(filter(None, found), None)


class Bids(NamedSource):
    def _find(self) -> Mapping[str, Sequence[Path]]:
        found, tasks = defaultdict(list), {task.lower() for task in self.settings.task}
        for folder, subfolders, names in walk(self.root, _in_raw_tree):
            for path in recordings_among(folder, subfolders, names) if folder.name in ("eeg", "meg") else []:
                is_main = stem_and_ending(path)[0].endswith(f"_{folder.name}") and entity(path, "task")
                is_person = entity(path, "sub") not in ("", "emptyroom")
                if is_main and is_person and entity(path, "task") in (tasks or [entity(path, "task")]):
                    found[subject_name(entity(path, "sub"))].append(path)
        return found

    def _absent(self) -> str:
        task = f" of task {' or '.join(self.settings.task)}" if self.settings.task else ""
        return (
            f"Found no BIDS recordings{task} (such as sub-01/eeg/sub-01_task-view_eeg.vhdr) in {self.root}. "
            "Pass the data set's top folder with --source, or read loose files with 'caia preprocess custom'."
        )

    def _catalogue(self) -> Catalogue | ThingsCatalogue:
        return Catalogue(self.settings.picture_folder or self.root / "stimuli")

    def _days(self, subject: str) -> dict[Path, int]:
        paths = self.found[subject]
        kind = self.settings.sensors or "meg"
        paths = [path for path in paths if path.parent.name == kind] or paths
        return self._on_chosen_days(subject, day_numbers({path: entity(path, "ses") for path in paths}))

    def _needed(self, subject: str) -> Mapping[str, Path]:
        """With every sidecar that the recordings could inherit."""
        paths = list(self._days(subject))
        folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(self.root)}
        sidecars = [
            path for folder in sorted(folders) for path in sorted(folder.glob("[!.]*")) if path.name.endswith(SIDECARS)
        ]
        files = [part for path in paths for part in parts_of(path)] + sidecars
        return {path.relative_to(self.root).as_posix(): path for path in files}

    def _open(self, path: Path, day: int) -> Recording:
        from stages.datasets.recordings import open_recording

        sensors = self.settings.sensors or path.parent.name
        recording = open_recording(path, self.settings.model_copy(update={"sensors": sensors}), day)
        listed = sidecar(path, "channels")
        return with_sidecar(recording, listed) if listed else recording

    def recordings(self, subject: str) -> list[Recording]:
        return [self._open(path, day) for path, day in self._days(subject).items()]

    def _wanted(self) -> dict[str, list[str]]:
        wanted = wanted_columns(self.settings.columns)
        return wanted | {"image": ["stimfile", *wanted["image"]]} | named_columns(self.settings.columns)

    def _run(self, recording: Recording, events: Table) -> Run:
        if isinstance(recording, Continuous):
            events.require("onset")
        return match(recording, events, self.settings)

    def _is_trial(self, stimulus: str) -> bool:
        """Sounds are none. A column that the user pointed out may name pictures without their ending."""
        bare = "image" in named_columns(self.settings.columns) and not re.search(r"\.[a-zA-Z]\w*$", stimulus)
        return bool(stimulus) and (bare or is_picture(f"_{stimulus}"))

    def _runs(self, subject: str) -> list[Run]:
        runs, tables, silent = [], [], []
        for path, day in self._days(subject).items():
            if events := sidecar(path, "events"):
                tables.append(Table.read(events, self._wanted()))
                others = [not self._is_trial(stimulus) for stimulus in tables[-1].text("image")]
                if not all(others):
                    runs.append(self._run(self._open(path, day), tables[-1].emptied("image", others)))
            if not events or not any(tables[-1].text("image")):
                silent.append(path)
        tasks = {entity(run.recording.path, "task") for run in runs}
        if lacking := [path for path in silent if entity(path, "task") in tasks]:
            raise CaiaError(
                f"No events.tsv names a picture for {lacking[0]}, unlike the other runs of its task. Restore its "
                "events, or move that run away."
            )
        if not runs:
            seen = f"{tables[0].path} has {a_few(tables[0].header, 25)}" if tables else "it has no events.tsv"
            raise CaiaError(
                f"No events of {subject} in {self.root} name a picture file under 'stim_file': {seen}. "
                "Point the column out with --columns image=HEADER."
            )
        return runs
