"""Which files are recordings, and which others each one needs. Nothing here opens a recording."""

import re
from pathlib import Path

from stages.datasets.catalogue import file_name

FORMATS = {
    ".vhdr": "brainvision",
    ".ahdr": "brainvision",
    ".edf": "edf",
    ".bdf": "bdf",
    ".gdf": "gdf",
    ".set": "eeglab",
    ".fif": "fif",
    ".fif.gz": "fif",
    ".ds": "ctf",
    ".mff": "egi",
    ".cnt": "cnt",
    ".cdt": "curry",
    ".sqd": "kit",
    ".con": "kit",
    ".nedf": "nedf",
    ".nxe": "eximia",
    ".lay": "persyst",
    ".npy": "numpy",
}
FOLDER_FORMATS = (".ds", ".mff")
# MNE keeps these beside recordings, under the same ending.
OTHER_FIF = re.compile(r"[-_](ave|cov|eve|ica|fwd|inv|trans|src|bem|bem-sol|proj|annot|fiducials|head)\.fif(\.gz)?$")
EPOCHS_FIF = re.compile(r"[-_]epo\.fif(\.gz)?$")
LATER_PART = re.compile(r"(-\d+)(?=\.fif)|(?<=split-)\d+")


def stem_and_ending(path: Path) -> tuple[str, str]:
    ending = next((ending for ending in FORMATS if path.name.lower().endswith(ending)), path.suffix.lower())
    return path.name[: len(path.name) - len(ending)], ending


def format_of(path: Path) -> str:
    ending = stem_and_ending(path)[1]
    return "epochs" if EPOCHS_FIF.search(path.name.lower()) else FORMATS.get(ending, ending.lstrip("."))


def is_recording_folder(name: str) -> bool:
    return name.lower().endswith(FOLDER_FORMATS)


def _first_part(name: str) -> str:
    """Of a FIF recording that MNE or BIDS has split at 2 GB."""
    return LATER_PART.sub(lambda part: "" if part[1] else "01", name) if ".fif" in name else name


def recordings_among(folder: Path, subfolders: list[str], names: list[str]) -> list[Path]:
    present = set(names)
    files = [
        name
        for name in names
        if name.lower().endswith(tuple(FORMATS))
        and not OTHER_FIF.search(name.lower())
        and (_first_part(name) == name or _first_part(name) not in present)
    ]
    return [folder / name for name in sorted([*files, *filter(is_recording_folder, subfolders)])]


def parts_of(path: Path) -> list[Path]:
    """The recording's own file, and every other that its reader may open."""
    if path.is_dir():
        return sorted(part for part in path.rglob("*") if not part.is_dir() and not part.name.startswith("."))
    stem, ending = stem_and_ending(path)
    beside = sorted(other for other in path.parent.iterdir() if not other.name.startswith(".") and not other.is_dir())
    parts = [other for other in beside if other.name.startswith(f"{stem}.") or _first_part(other.name) == path.name]
    if FORMATS.get(ending) == "brainvision" and path.exists():
        named = re.findall(r"(?im)^(?:Data|Marker)File=(.*\S)", path.read_text("latin1"))
        parts += [part for name in named if (part := path.with_name(file_name(name))) in beside]
    if ending == ".set":  # it may name a data file of another stem
        parts += [other for other in beside if other.suffix == ".fdt" and other.with_suffix(".set") not in beside]
    return list(dict.fromkeys([path, *parts]))
