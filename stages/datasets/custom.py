"""A lab's own recordings, with tables that say which picture each trial showed."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from stages.datasets.catalogue import Catalogue, file_name
from stages.datasets.folders import walk
from stages.datasets.formats import format_of, is_recording_folder, parts_of, recordings_among, stem_and_ending
from stages.datasets.matching import code_key, is_lookup, match
from stages.datasets.named import NamedSource, Run
from stages.datasets.naming import Named, day_numbers, name_recordings
from stages.datasets.settings import SourceSettings
from stages.datasets.tables import SUFFIXES, Table, has_column, wanted_columns
from stages.datasets.trials import Cut, Recording
from stages.errors import CaiaError, a_few


def _base(name: str) -> str:
    """What a recording and its table have in common: 'run1' for 'run1_raw.fif' and 'run1_events.tsv'."""
    return re.sub(r"[-_](eeg|meg|raw|epo)$", "", stem_and_ending(Path(file_name(name) or "-"))[0].lower())


def _label(cell: str) -> str:
    """One spelling for 'sub-03', 'ses-3', 'Run 3' and '3.0'."""
    return code_key(re.sub(r"^(?:subject|sub|session|ses|day|run)(?:[-_ ]|(?=\d))", "", cell.lower()))


class Custom(NamedSource):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._one_file = self.root.is_file() or self.root.is_symlink() or is_recording_folder(self.root.name)
        self._home = self.root.parent if self._one_file else self.root
        self._wanted = wanted_columns(settings.columns)
        self._names_pictures = cache(lambda table: has_column(table, "image", self._wanted))
        self.table_of = cache(self._table_of)
        self._read = cache(lambda table: Table.read(table, self._wanted))

    @cached_property
    def _named(self) -> dict[Path, Named]:
        if self._one_file:
            return name_recordings([self.root], self._home)
        listing = walk(self.root, lambda name: not is_recording_folder(name))
        paths = [path for entry in listing for path in recordings_among(*entry)]
        # Labs keep labels and features in .npy files beside their recordings.
        return name_recordings([path for path in paths if format_of(path) != "numpy"] or paths, self._home)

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
        if len(set(map(format_of, paths))) > 1 and len({(path.parent, _base(path.name)) for path in paths}) < len(
            paths
        ):
            raise CaiaError(
                f"{a_few((str(path) for path in paths), 5)} may hold the same trials in two formats. "
                "Keep one format in the folder, or pass one recording with --source."
            )
        return self._on_chosen_days(subject, day_numbers({path: self._named[path].day for path in paths}))

    def _table_of(self, recording: Path) -> Path | None:
        """The one named after it, else the only one in the nearest folder that has any."""
        if self.settings.table:
            return self.settings.table
        unreadable = None
        for folder in recording.parents[: len(recording.relative_to(self._home).parts)]:
            tables = [path for path in sorted(folder.iterdir()) if path.name.lower().endswith(SUFFIXES)]
            tables = [path for path in tables if not path.name.startswith((".", "~$"))]
            for owner in (_base(recording.name), None):
                candidates = [table for table in tables if self._owner(table) == owner]
                usable = [table for table in candidates if self._names_pictures(table)]
                if len(usable) > 1:
                    raise CaiaError(f"{a_few(map(str, usable))} may each describe {recording}. Pass one with --table.")
                if usable:
                    return usable[0]
                unreadable = unreadable or next(iter(candidates), None)
        return None if format_of(recording) == "epochs" else unreadable  # reading it says what it lacks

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

    def _rows_about(self, path: Path, table: Table) -> Table:
        named = self._named[path]
        if "recording" in table:
            inside = f"/{path.relative_to(self._home).parent.as_posix().lower()}/"
            cells = [cell.replace("\\", "/").lower() for cell in table.text("recording")]
            mine = {cell for cell in set(cells) if _base(cell) == _base(path.name)}
            if len(mine) > 1:  # 'sub-01/run1.vhdr' and 'sub-02/run1.vhdr'
                mine = {cell for cell in mine if inside.endswith(f"/{cell.rpartition('/')[0]}/")}
            table = table.only(cell in mine for cell in cells)
        for role in ("subject", "day", "run"):
            labels, label = [_label(cell) for cell in table.text(role)], _label(getattr(named, role))
            # With one subject or day in the table and the folder, their labels need not agree.
            several = len(set(labels)) > 1 or len({getattr(other, role) for other in self._named.values()}) > 1
            if role in table and label and several:
                table = table.only(each == label for each in labels)
        return table

    def _table(self, recording: Recording) -> Table:
        path, table_path = recording.path, self.table_of(recording.path)
        if table_path is None:
            if isinstance(recording, Cut) and recording.metadata is not None:
                wanted = {role: self._wanted[role] for role in ("image", "concept", "split")}
                return Table.of_metadata(path, recording.metadata, wanted)
            raise CaiaError(
                f"Found no CSV or TSV that says which picture each trial of {path} showed. Pass one with --table. "
                "It needs an 'image' column, and an 'onset', 'trial' or 'code' column."
            )
        whole = self._read(table_path)
        whole.require("image")
        table = self._rows_about(path, whole)
        if not len(table):
            raise CaiaError(
                f"{table_path} has no rows for {path} ({self._named[path].subject}). "
                "Check its recording, subject, day and run columns, or move that recording away."
            )
        if "code" not in table or "onset" in table or "sample" in table or not is_lookup(table):
            self._require_own_rows(path, table)
        return table

    def _require_own_rows(self, path: Path, table: Table) -> None:
        """Codes mean the same in every recording. Onsets and trial numbers do not."""
        below = (other for other in self._named if self.settings.table or other.is_relative_to(table.path.parent))
        for other in (other for other in below if other != path and self.table_of(other) == table.path):
            if self._rows_about(other, self._read(table.path)).lines[:1] == table.lines[:1]:
                raise CaiaError(
                    f"{table.path} does not say which trials are from {path} and which from {other}. "
                    "Add a 'recording' column, or give each recording a table of the same name."
                )

    def _runs(self, subject: str) -> list[Run]:
        return [match(recording, self._table(recording), self.settings) for recording in self.recordings(subject)]
