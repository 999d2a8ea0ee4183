"""A lab's own recordings, with tables that say which picture each trial showed."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from stages.datasets.catalogue import Catalogue, file_name, is_picture
from stages.datasets.folders import walk
from stages.datasets.formats import format_of, is_recording_folder, parts_of, recordings_among, stem_and_ending
from stages.datasets.matching import match
from stages.datasets.named import NamedSource, Run
from stages.datasets.naming import Named, contradicts, day_numbers, name_recordings
from stages.datasets.ordering import is_lookup
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import open_npy
from stages.datasets.tables import SUFFIXES, Table, has_column, wanted_columns
from stages.datasets.trials import Cut, Recording
from stages.datasets.triggers import code_key
from stages.errors import CaiaError, a_few


@cache
def _base(name: str) -> str:
    """What a recording and its table have in common: 'run1' for 'run1_raw.fif' and 'run1_events.tsv'."""
    return re.sub(r"[-_](eeg|meg|raw|epo)$", "", stem_and_ending(Path(file_name(name) or "-"))[0].lower())


def _label(cell: str) -> str:
    """One spelling for 'sub-03', 'P03', 'ses-3', 'Run 3' and '3.0'."""
    prefix = r"^(?:(?:subject|sub|session|ses|day|run)(?:[-_ ]|(?=\d)))?(?:p(?=\d))?"
    return code_key(re.sub(r"[-_]", "", re.sub(prefix, "", cell.lower())))


def _may_be_trials(array: Path, axes: int) -> bool:
    try:
        return open_npy(array).ndim == axes
    except (OSError, CaiaError):
        return True  # opening it says what is wrong


class Origin(NamedTuple):
    """The recording that a row of a table says it is from. A field is empty where the table is silent."""

    recording: str
    person: str
    day: str
    run: str


def _origins(table: Table) -> dict[Origin, list[int]]:
    files = table.filled("recording")
    if any(map(is_picture, files)):  # a 'filename' column can be either
        files = [""] * len(table)
    rows = defaultdict(list)
    for row, cells in enumerate(zip(files, *map(table.filled, ("subject", "day", "run")), strict=True)):
        rows[cells].append(row)
    origins: dict[Origin, list[int]] = defaultdict(list)
    for (file, *labels), mine in rows.items():
        origins[Origin(file.replace("\\", "/").lower(), *map(_label, labels))] += mine
    return origins


def _naming(path: Path, depth: int, cells: set[str]) -> set[str]:
    """The cells that name a recording, which lies `depth` folders inside the source."""
    mine = {cell: cell.split("/")[-2::-1] for cell in cells if _base(cell) == _base(path.name)}
    if len(set(map(tuple, mine.values()))) <= 1:
        return set(mine)
    # 'sub-01/run1.vhdr' and 'D:/eeg/sub-02/run1.vhdr' differ only in their folders.
    above = [part.lower() for part in reversed(path.parent.parts)]
    alike = {cell: len(list(takewhile(bool, map(str.__eq__, folders, above)))) for cell, folders in mine.items()}
    best = max(alike.values())
    return {cell for cell, folders in mine.items() if alike[cell] == best >= max(1, min(depth, len(folders)))}


class Custom(NamedSource):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._one_file = self.root.is_file() or self.root.is_symlink() or is_recording_folder(self.root.name)
        self._home = self.root.parent if self._one_file else self.root
        self._wanted = wanted_columns(settings.columns)
        self._names_pictures = cache(lambda table: has_column(table, "image", self._wanted))
        self.table_of = cache(self._table_of)
        self._read = cache(lambda table: Table.read(table, self._wanted))
        self._origins = cache(lambda table: _origins(self._read(table)))
        self._tables_in, self._rows_about = cache(self._by_owner), cache(self._rows_of)

    @cached_property
    def _named(self) -> dict[Path, Named]:
        if self._one_file:
            return name_recordings([self.root], self._home)
        listing = walk(self.root, lambda name: not is_recording_folder(name))
        paths = [path for entry in listing for path in recordings_among(*entry)]
        # Labs keep labels and features in .npy files beside their recordings.
        arrays = ([path for path in paths if _may_be_trials(path, axes)] for axes in (3, 2))
        likeliest = [path for path in paths if format_of(path) != "numpy"] or next(filter(None, arrays), paths)
        return name_recordings(likeliest, self._home)

    def _find(self) -> Mapping[str, Sequence[Path]]:
        found = defaultdict(list)
        for path, named in self._named.items():
            found[named.subject].append(path)
        return found

    def _absent(self) -> str:
        return (
            f"Found no recordings (.vhdr, .edf, .bdf, .set, .fif, .ds, .npy and the like) in {self.root}. "
            "Pass their folder, or one recording, with --source."
        )

    def _catalogue(self) -> Catalogue:
        return Catalogue(self.settings.picture_folder or self._home)

    def _days(self, subject: str) -> dict[Path, int]:
        paths = self.found[subject]
        names = {(path.parent, _base(path.name)) for path in paths}
        if len(set(map(format_of, paths))) > 1 and len(names) < len(paths):
            raise CaiaError(
                f"{a_few((str(path) for path in paths), 5)} may hold the same trials in two formats. "
                "Keep one format in the folder, or pass one recording with --source."
            )
        return self._on_chosen_days(subject, day_numbers({path: self._named[path].day for path in paths}))

    def _table_of(self, recording: Path) -> Path | None:
        """The one named after it, else the only one in the nearest folder that has any."""
        if self.settings.table:
            return self.settings.table
        unreadable, inside = None, recording.relative_to(self._home)
        for folder in recording.parents[: len(inside.parts)]:
            tables = self._tables_in(folder)
            unowned = [table for table in tables[None] if not contradicts(table.name, str(inside))]
            for candidates in (tables[_base(recording.name)], unowned):
                usable = [table for table in candidates if self._names_pictures(table)]
                if len(usable) > 1:
                    raise CaiaError(f"{a_few(map(str, usable))} may each describe {recording}. Pass one with --table.")
                if usable:
                    return usable[0]
                unreadable = unreadable or next(iter(candidates), None)
        return None if format_of(recording) == "epochs" else unreadable  # reading it says what it lacks

    def _by_owner(self, folder: Path) -> defaultdict[str | None, list[Path]]:
        tables = defaultdict(list)
        for name in next(walk(folder, lambda _: False))[2]:
            if name.lower().endswith(SUFFIXES):
                tables[self._owner(folder / name)].append(folder / name)
        return tables

    def _owner(self, table: Path) -> str | None:
        """The recording that a table is named after. 'a_2.csv' belongs to 'a_2.vhdr' rather than to 'a.vhdr'."""
        name = table.name.lower()
        starts = (name[: match.start()] for match in re.finditer(r"[\W_]", name))
        return max((start for start in starts if start in self._bases), key=len, default=None)

    @cached_property
    def _bases(self) -> set[str]:
        beside = recordings_among(*next(walk(self._home, lambda _: False))) if self._one_file else []
        return {_base(path.name) for path in [*self._named, *beside]}

    def _needed(self, subject: str) -> Mapping[str, Path]:
        files: dict[str, Path] = {}
        for path in self._days(subject):
            files |= {part.relative_to(self._home).as_posix(): part for part in parts_of(path)}
            if table := self.table_of(path):
                files[f"table of {path.relative_to(self._home).as_posix()}"] = table
        return files

    def recordings(self, subject: str) -> list[Recording]:
        from stages.datasets.recordings import open_recording

        return [open_recording(path, self.settings, day) for path, day in self._days(subject).items()]

    def _sharing(self, table: Path) -> list[Path]:
        """The recordings that a table describes."""
        if self.settings.table:
            return list(self._named)
        owner = self._owner(table)
        alike = (path for path in self._named if owner in (None, _base(path.name)))
        return [path for path in alike if path.is_relative_to(table.parent) and self.table_of(path) == table]

    def _rows_of(self, path: Path, table: Path) -> set[int]:
        origins, sharing = list(self._origins(table)), self._sharing(table)
        if any(origin.recording for origin in origins):
            depth = len(path.relative_to(self._home).parts) - 1
            cells = _naming(path, depth, {origin.recording for origin in origins})
            origins = [origin for origin in origins if origin.recording in cells]
            sharing = [other for other in sharing if _base(other.name) == _base(path.name)]
        for field in ("person", "day", "run"):
            labels, label = {getattr(origin, field) for origin in origins} - {""}, getattr(self._named[path], field)
            # With one subject or day in the table and among its recordings, their labels need not agree.
            several = len(labels) > 1 or len({getattr(self._named[other], field) for other in sharing}) > 1
            if labels and several and (label or field == "person"):  # a file may hold several runs
                origins = [origin for origin in origins if getattr(origin, field) == _label(label)]
        return {row for origin in origins for row in self._origins(table)[origin]}

    def _table(self, recording: Recording) -> Table:
        path, table_path = recording.path, self.table_of(recording.path)
        if isinstance(recording, Cut) and recording.metadata is not None and not self.settings.table:
            wanted = {role: self._wanted[role] for role in ("image", "concept", "split")}
            own = Table.of_metadata(path, recording.metadata, wanted)
            if table_path is None or ("image" in own and not self._owner(table_path)):
                return own
        if table_path is None:
            raise CaiaError(
                f"Found no CSV or TSV that says which picture each trial of {path} showed. Put one beside it, or "
                "pass it with --table. It needs an 'image' column, and an 'onset', 'trial' or 'code' column."
            )
        whole = self._read(table_path)
        whole.require("image")
        if not len(whole):
            raise CaiaError(f"{table_path} has no rows under its header. Check that the file is whole.")
        if not (rows := self._rows_about(path, table_path)):
            raise CaiaError(
                f"{table_path} has no rows for {path}. Make the table's recording, subject, day and run columns agree "
                "with the recording's name, as in sub-02_day1_run3, or move that recording away."
            )
        table = whole.only(row in rows for row in range(len(whole)))
        # Codes mean the same in every recording. Onsets and trial numbers do not.
        if any(role in table for role in ("onset", "sample", "trial")) or not is_lookup(table):
            for other in self._sharing(table_path):
                if other != path and not rows.isdisjoint(self._rows_about(other, table_path)):
                    raise CaiaError(
                        f"{table_path} does not say which trials are from {path} and which from {other}. "
                        "Add a 'recording' column, or give each recording a table of the same name."
                    )
        return table

    def _runs(self, subject: str) -> list[Run]:
        return [match(recording, self._table(recording), self.settings) for recording in self.recordings(subject)]
