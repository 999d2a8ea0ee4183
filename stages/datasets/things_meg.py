"""THINGS-MEG (Hebart et al. 2023): the authors' FIF epochs, and the releases of ATM and UBP."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from stages.datasets.catalogue import ThingsCatalogue, file_name, name_without_number
from stages.datasets.dictionaries import Dictionary, choose_release, rate_of
from stages.datasets.folders import number_in, require_downloaded, walk
from stages.datasets.formats import is_recording_folder, parts_of
from stages.datasets.named import NamedSource, Run
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import read_epochs_of
from stages.datasets.tables import Table
from stages.datasets.trials import SPLITS, Cut, Shown, Split
from stages.errors import CaiaError, a_few

EPOCHS = re.compile(r"preprocessed_P(\d+)-epo\.fif", re.IGNORECASE)
PICKLE = re.compile(r"(?:preprocessed_meg_)?(train|(?:zs_)?test)(?:ing)?\.(?:pt|pth|pkl|npy)", re.IGNORECASE)
ATTRIBUTES = re.compile(r"sample_attributes_P(\d+)\.csv", re.IGNORECASE)
COLUMNS = {"image": ["imagepath", "filepath"], "kind": ["trialtype"], "number": ["thingsimagenr"], "day": ["sessionnr"]}
SPLIT_OF: dict[str, Split] = {"exp": "train", "test": "test"}  # catch trials have neither
RATE, SAMPLES = 200, 201  # of UBP's files, which do not say
ABSENT_SENSORS = ("MLF25", "MRF43", "MRO11", "MRO13")
ATM_ORDER = (
    "ATM's files do not name their pictures. Rows were taken to ascend by THINGS image number, as in its script."
)


def sensor_names() -> list[str]:
    """The 271 rows of every release."""
    from mne.channels import read_layout

    return [f"{name}-1609" for name in sorted(read_layout("CTF275").names) if name not in ABSENT_SENSORS]


def _shown(path: str, split: Split) -> Shown:
    name = file_name(path)
    return Shown(name, name_without_number(name), split)


def _picture_trials(table: Table) -> tuple[np.ndarray, Table, list[Shown]]:
    """The rows of the authors' metadata that show a THINGS picture."""
    if lacking := [names[0] for role, names in COLUMNS.items() if role not in table and role != "day"]:
        raise CaiaError(f"{table.path} lacks the authors' metadata ({a_few(lacking)}). Download it again.")
    shows_picture = [kind.lower() in SPLIT_OF for kind in table.text("kind")]
    table = table.only(shows_picture)
    rows = zip(table.text("image"), table.text("kind"), strict=True)
    return np.flatnonzero(shows_picture), table, [_shown(path, SPLIT_OF[kind.lower()]) for path, kind in rows]


class ThingsMeg(NamedSource):
    @cached_property
    def _listing(self) -> list[Path]:
        def enter(name: str) -> bool:
            return not is_recording_folder(name) and "image" not in name.lower()

        return [folder / name for folder, _, names in walk(self.root, enter) for name in names]

    def _find(self) -> Mapping[str, Sequence[Path]]:
        found = defaultdict(list)
        for path in self._listing:
            epochs = EPOCHS.fullmatch(path.name)
            number = (
                int(epochs[1]) if epochs else number_in(path.parent, "sub") if PICKLE.fullmatch(path.name) else None
            )
            if number is not None:
                found[f"sub-{number:02d}"].append(path)
        return found

    def _absent(self) -> str:
        return (
            f"Found no THINGS-MEG epochs (such as derivatives/preprocessed/preprocessed_P1-epo.fif) in {self.root}. "
            f"Pass their folder with --source, or run: {self.settings.download_command()}"
        )

    def _catalogue(self) -> ThingsCatalogue:
        return self._things_catalogue()

    def _chosen(self, subject: str) -> tuple[str, list[Path]]:
        require_downloaded(self.found[subject])
        by_release = defaultdict(list)
        for path in self.found[subject]:
            by_release[_release_of(path)].append(path)
        release = choose_release(by_release, self.settings, subject)
        paths = sorted(by_release[release], key=lambda path: "test" in path.name.lower())
        splits = ["test" in path.name.lower() for path in paths]
        if len(splits) > len(set(splits)):
            raise CaiaError(f"Found {subject} twice: {a_few(map(str, paths))}. Pass one folder with --source.")
        if release != "authors" and len(paths) < len(SPLITS):
            raise CaiaError(
                f"{paths[0].parent} lacks its {'train' if splits[0] else 'test'} file. "
                f"Run: {self.settings.download_command([subject], release=release)}"
            )
        if release != "authors" and self.settings.day:
            raise CaiaError(f"{paths[0]} does not say on which day each trial was recorded. Leave out --day.")
        return release, paths

    def _attributes(self, subject: str, anyones: bool = False) -> Path | None:
        """The authors' table of trials. All participants saw the same pictures."""
        tables = {f"sub-{int(m[1]):02d}": path for path in self._listing if (m := ATTRIBUTES.fullmatch(path.name))}
        return tables.get(subject) or (next(iter(tables.values()), None) if anyones else None)

    def _needed(self, subject: str) -> Mapping[str, Path]:
        release, paths = self._chosen(subject)
        files = {path.name: path for path in (parts_of(paths[0]) if release == "authors" else paths)}
        attributes = release != "ubp" and self._attributes(subject, anyones=release == "atm")
        return files | ({"sample attributes": attributes} if attributes else {})

    def recordings(self, subject: str) -> list[Cut]:
        return [open_file(path, self.settings) for path in self._chosen(subject)[1]]

    def _runs(self, subject: str) -> list[Run]:
        recordings = self.recordings(subject)
        if recordings[0].release == "authors":
            return [self._from_metadata(recordings[0], subject)]
        runs = []
        listed = self._atm_rows(subject, recordings[0].path) if recordings[0].release == "atm" else None
        for split, recording in zip(SPLITS, recordings, strict=True):
            content = Dictionary(recording.path, "THINGS-MEG")
            shown = listed[split] if listed else [_shown(path, split) for path in content.names("img")]
            shape = content.array("meg_data" if listed else "eeg", "f", 5 if listed else 4).shape
            if len(shown) != recording.count // shape[-3]:
                raise content.unexpected(f"its shape is {shape}, but {len(shown)} {split} pictures are listed for it")
            runs.append(Run(recording, np.arange(recording.count), [each for each in shown for _ in range(shape[-3])]))
        return runs

    def _from_metadata(self, epochs: Cut, subject: str) -> Run:
        if epochs.metadata is not None:
            table = Table.of_metadata(epochs.path, epochs.metadata, COLUMNS)
        elif attributes := self._attributes(subject):
            table = Table.read(attributes, COLUMNS)
        else:
            raise CaiaError(f"{epochs.path} has no metadata. Run: {self.settings.download_command([subject])}")
        places, pictures, shown = _picture_trials(table)
        events = set(epochs.markers())
        numbered = zip(places.tolist(), map(str, pictures.whole_numbers("number")), strict=True)
        if len(table) != epochs.count or not events.issuperset(numbered):
            raise CaiaError(
                f"The {epochs.count:,} events of {epochs.path} are not the {len(table):,} trials that {table.path} "
                "lists, so a part or the table is from another participant or version. Download them again."
            )
        if days := self.settings.day:
            pictures.require("day")
            recorded = pictures.whole_numbers("day")
            if absent := set(days) - set(recorded.tolist()):
                raise CaiaError(f"{epochs.path} has no trials of day {min(absent)}. Choose another --day.")
            kept = np.flatnonzero(np.isin(recorded, days))
            places, shown = places[kept], [shown[row] for row in kept]
        return Run(epochs, places, shown)

    def _atm_rows(self, subject: str, path: Path) -> dict[Split, list[Shown]]:
        """From the authors' table: with one file lost, a directory listing would shift every later picture."""
        if not (attributes := self._attributes(subject, anyones=True)):
            raise CaiaError(
                f"{path} does not name its pictures, and {self.root} lacks the authors' table that does "
                "(sourcedata/sample_attributes_P1.csv). "
                f"Run: {self.settings.download_command([subject], release='atm')}"
            )
        _, table, shown = _picture_trials(Table.read(attributes, COLUMNS))
        ascending = [picture for _, picture in sorted(set(zip(table.whole_numbers("number"), shown, strict=True)))]
        tested = {picture.concept for picture in ascending if picture.split == "test"}
        return {
            "train": [picture for picture in ascending if picture.concept not in tested],
            "test": [picture for picture in ascending if picture.split == "test"],
        }


def _release_of(path: Path) -> str:
    if EPOCHS.fullmatch(path.name):
        return "authors"
    content = Dictionary(path, "THINGS-MEG")
    if "meg_data" not in content and "ch_names" in content:
        raise CaiaError(f"{path} is THINGS-EEG2, not THINGS-MEG. Read it with 'caia preprocess things-eeg'.")
    return "atm" if "meg_data" in content else "ubp"


def open_file(path: Path, settings: SourceSettings) -> Cut:
    release = _release_of(path)
    if release == "authors":
        from stages.datasets.recordings import open_recording

        epochs = open_recording(path, settings)
        assert isinstance(epochs, Cut)
        return replace(epochs, release=release, published=True, has_units=False)
    content = Dictionary(path, "THINGS-MEG")
    if release == "atm":
        data = content.array("meg_data", "f", 5)
        names, times = content.names("ch_names"), content.array("times", "f", 1)[:].astype(float)
    else:
        data, names, times = content.array("eeg", "f", 4), sensor_names(), np.arange(SAMPLES) / RATE
    if data.shape[-2:] != (len(set(names)), len(times)) or len(times) < 2 or not (np.diff(times) > 0).all():
        raise content.unexpected(f"its shape is {data.shape}, not that of {len(names)} sensors and {len(times)} times")
    return Cut(
        path=content.path,
        release=release,
        rate=rate_of(times),
        channels={name: row for row, name in enumerate(names)},
        has_units=False,
        cautions=(ATM_ORDER,) * (release == "atm"),
        read=partial(read_epochs_of, data),
        count=int(np.prod(data.shape[:-2])),
        times=times,
        published=True,
    )
