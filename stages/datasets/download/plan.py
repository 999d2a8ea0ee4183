"""Which files a request comes to, and how much of them is here already."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stages.datasets.download.archives import absent
from stages.datasets.download.catalog import Part
from stages.datasets.download.disk import is_in_place, nearest_existing, require_room
from stages.datasets.download.hosts import Hosts
from stages.datasets.download.remote import Remote, escapes, is_leftover
from stages.datasets.download.settings import DownloadSettings
from stages.datasets.simulate.mark import SIMULATED_MARK
from stages.errors import CaiaError, a_few
from stages.parallel import progress
from stages.workspace.files import read_json


@dataclass
class Item:
    remote: Remote
    part: Part
    root: Path
    group: str  # a subject, 'all subjects' or 'pictures'

    @property
    def target(self) -> Path:
        return self.root / self.part.into / self.remote.path

    @property
    def is_archive(self) -> bool:
        return self.target.suffix == ".zip"

    def _hidden(self, suffix: str) -> Path:
        """Named by checksum, so that nothing of an earlier version of the file is taken for this one."""
        return self.target.with_name(f".{self.target.name}.{self.remote.checksum[:12]}.{suffix}")

    @property
    def aside(self) -> Path:
        return self._hidden("part")

    @property
    def receipt(self) -> Path:
        """What an archive held. It stands for the archive, which is deleted once unpacked."""
        return self._hidden("json")

    @cached_property
    def present(self) -> bool:
        if not self.is_archive:
            return is_in_place(self.target, self.remote.matches)
        try:
            return not absent(read_json(self.receipt), self.target.parent)
        except (FileNotFoundError, ValueError):
            return False

    @cached_property
    def fetched_by_hand(self) -> bool:
        return self.is_archive and self.remote.matches(self.target)

    @cached_property
    def missing_bytes(self) -> int:
        if self.present or self.fetched_by_hand:
            return 0
        return max(self.remote.size - (self.aside.stat().st_size if self.aside.exists() else 0), 0)


def _by_subject(part: Part, hosts: Hosts) -> dict[str, list[Remote]]:
    """The part's files. Those that serve every subject are under ''."""
    found = defaultdict(list)
    for file in hosts.files(part.host):
        if match := re.fullmatch(part.pattern, file.path):
            if escapes(file.path):
                raise CaiaError(
                    f"The host lists {file.path!r}, which lies outside the folder. "
                    f"Try another --mirror, or fetch the files by hand from {part.host.page}"
                )
            if file.size and not is_leftover(file.path):
                number = match.groupdict().get("subject")
                found[f"sub-{int(number):02d}" if number else ""].append(file)
    return found


def _require(part: Part, files: list[Remote], what: str) -> None:
    if (not files and not part.optional) or part.count not in (None, len(files)):
        found = f"{a_few(file.path for file in files)}, where {part.count} files belong" if files else "no known file"
        raise CaiaError(
            f"For {what} the host lists {found}. Choose another --release, leave this part out with --only, "
            f"or fetch it by hand from {part.host.page}"
        )


def _recordings(settings: DownloadSettings, hosts: Hosts) -> list[Item]:
    part = settings.chosen.recordings
    found = _by_subject(part, hosts)
    items = [Item(file, part, settings.folder, "all subjects") for file in found.pop("", [])]
    release = f"the {settings.release_name} release of {settings.dataset}"
    if not found:
        _require(part, [], release)
    if unknown := sorted(set(settings.subject) - set(found)):
        raise CaiaError(
            f"{part.host.page} has no {a_few(unknown)} in {release}. "
            f"Its {len(found)} subjects run from {min(found)} to {max(found)}; change --subject."
        )
    for subject in settings.subject or sorted(found):
        _require(part, found[subject], subject)
        items += [Item(file, part, settings.folder, subject) for file in found[subject]]
    for table in settings.chosen.tables:
        files = _by_subject(table, hosts).get("", [])
        _require(table, files, "the table of trials")
        items += [Item(file, table, settings.folder, "all subjects") for file in files]
    return items


def _pictures(settings: DownloadSettings, hosts: Hosts) -> list[Item]:
    items = []
    for part in settings.chosen.pictures:
        files = _by_subject(part, hosts).get("", [])
        _require(part, files, "the pictures")
        # A host that has the pictures both packed and loose is asked for the archive alone.
        packed = tuple(f"{file.path.removesuffix('.zip')}/" for file in files if file.path.endswith(".zip"))
        items += [
            Item(file, part, settings.picture_folder, "pictures") for file in files if not file.path.startswith(packed)
        ]
    return items


def plan(settings: DownloadSettings) -> list[Item]:
    """Reads the listings and checks the files that are here. Writes nothing."""
    if (settings.folder / SIMULATED_MARK).exists():
        raise CaiaError(
            f"{settings.folder} holds simulated data, which must not mix with real recordings. "
            "Delete that folder, or choose another with --source."
        )
    hosts = Hosts(str(settings.mirror or ""))
    items = _recordings(settings, hosts) if settings.only != "pictures" else []
    items += _pictures(settings, hosts) if settings.only != "recordings" else []
    with progress("checking files", sum(item.remote.size for item in items), "B") as bar:
        for item in items:
            bar.update(item.remote.size - item.missing_bytes)
    return items


def check_room(items: list[Item]) -> None:
    """Archives are deleted one by one, so only the largest needs room beside all that is unpacked."""
    kept: Counter[int] = Counter()
    passing: Counter[int] = Counter()
    for item in items:
        disk = nearest_existing(item.root).stat().st_dev
        if item.is_archive:
            kept[disk] += int(item.remote.size * item.part.growth)
            passing[disk] = max(passing[disk], item.missing_bytes)
        else:
            kept[disk] += item.missing_bytes
    for root in {item.root for item in items}:
        disk = nearest_existing(root).stat().st_dev
        require_room(root, kept[disk] + passing[disk])
