"""Recognises a layout from the names of its files, and lists those that one subject needs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stages.datasets.catalogue import is_picture
from stages.datasets.fmri.containers import LISTERS
from stages.datasets.fmri.exports import exports_in
from stages.datasets.fmri.roles import PICTURES
from stages.datasets.folders import require_downloaded, walk
from stages.datasets.trials import SPLITS, AbsentError
from stages.errors import CaiaError, a_few

DESIGN, STIMULI, CAPTIONS = "nsd_expdesign.mat", "nsd_stimuli.hdf5", "COCO_73k_annots_curated.npy"
BETAS = "nsddata_betas/ppdata/subj{:02d}/func1pt8mm/betas_fithrf_GLMdenoise_RR"
MASKS = "nsddata/ppdata/subj{:02d}/func1pt8mm/roi"
DESIGN_FOLDER, STIMULI_FOLDER = "nsddata/experiments/nsd", "nsddata_stimuli/stimuli/nsd"
PROCESSED = {"responses": "fmriavg_nsdgeneral", "pictures": "stim", "captions": "cap"}
SURFACE = "training_split/training_fmri/{}_training_fmri.npy"
SURFACE_PICTURES = "training_split/training_images"

Files = dict[str, Path]


@dataclass(frozen=True)
class Where:
    source: Path
    images: Path | None
    scans: int | None
    roi: str


def _needed(path: Path, advice: str = "Download it there.") -> Path:
    require_downloaded([path])
    if not path.is_file():
        raise AbsentError(f"{path} is missing. {advice}")
    return path


def _optional(**places: Sequence[Path]) -> Files:
    return {name: path for name, paths in places.items() for path in reversed(paths) if path.is_file()}


def _raw_files(where: Where, number: int, folder: Path) -> Files:
    named = ((re.fullmatch(r"betas_session(\d+)\.nii(\.gz)?", path.name), path) for path in sorted(folder.iterdir()))
    scans = {int(match[1]): path for match, path in named if match}
    files, root = {}, where.source
    for scan in range(1, (where.scans or max(scans, default=1)) + 1):
        advice = f"Download it, or give --scans {scan - 1}." if scan > 1 else "Download it there."
        files[f"scan {scan:02d}"] = _needed(scans.get(scan, folder / f"betas_session{scan:02d}.nii.gz"), advice)
    mask = root / MASKS.format(number) / f"{where.roi}.nii"
    stimuli = where.images or root / STIMULI_FOLDER
    return files | {
        "design": _needed(root / DESIGN_FOLDER / DESIGN),
        "mask": mask if mask.is_file() else _needed(mask.with_suffix(".nii.gz"), "Download it, or check --roi."),
        "pictures": _needed(stimuli if stimuli.is_file() else stimuli / STIMULI, "Download it, or give --images."),
        **_optional(captions=[root / CAPTIONS, root / "annots" / CAPTIONS]),
    }


def processed_name(split: str, kind: str, number: int) -> str:
    return f"nsd_{split}_{PROCESSED[kind]}_sub{number}.npy"


def _processed_files(_: Where, number: int, folder: Path) -> Files:
    paths = {f"{split} {kind}": folder / processed_name(split, kind, number) for split in SPLITS for kind in PROCESSED}
    if not all(paths[f"{split} captions"].exists() for split in SPLITS):
        paths = {name: path for name, path in paths.items() if "captions" not in name}
    return {name: _needed(path, "Copy it there, or run Brain-Diffuser's script again.") for name, path in paths.items()}


def _surface_files(where: Where, _: int, folder: Path) -> Files:
    pictures = where.images or folder / SURFACE_PICTURES
    files = {side: _needed(folder / SURFACE.format(side)) for side in ("lh", "rh")}
    files |= {f"pictures/{path.name}": path for path in sorted(pictures.glob("train-*")) if is_picture(path.name)}
    return files | _optional(design=[place / DESIGN for place in (where.source, folder, folder.parent)])


def _subject_folders(source: Path) -> dict[str, dict[int, Path]]:
    """Of each NSD layout."""
    found: dict[str, dict[int, Path]] = {"nsd": {}, "brain-diffuser": {}, "algonauts": {}}
    found["nsd"] = {number: path for number in range(1, 100) if (path := source / BETAS.format(number)).is_dir()}
    for folder, subfolders, names in walk(source, lambda name: not name.startswith("nsddata") and "_split" not in name):
        for match in filter(None, (re.fullmatch(r"nsd_\w+_fmriavg_nsdgeneral_sub(\d+)\.npy", name) for name in names)):
            found["brain-diffuser"][int(match[1])] = folder
        if "training_split" in subfolders and (numbered := re.fullmatch(r"subj(\d+)", folder.name)):
            found["algonauts"][int(numbered[1])] = folder
    return {layout: folders for layout, folders in found.items() if folders}


def _plain_files(place: Path) -> Files:
    if not place.exists():
        raise AbsentError(f"There is no {place}. Check --source and --images.")
    folders = [(folder, names) for folder, _, names in walk(place, lambda _: True)]
    exported = {folder / name for folder, _ in folders for name in exports_in(folder)}
    inside = [folder / name for folder, names in folders if folder not in exported for name in names]
    files = {path.relative_to(place).as_posix(): path for path in inside} if place.is_dir() else {place.name: place}
    return {name: path for name, path in files.items() if path.suffix.lower() in LISTERS or is_picture(path.name)}


FILES: dict[str, Callable[[Where, int, Path], Files]] = {
    "nsd": _raw_files,
    "brain-diffuser": _processed_files,
    "algonauts": _surface_files,
}


def holds_nsd(folder: Path) -> bool:
    return folder.is_dir() and bool(_subject_folders(folder))


def find(dataset: str, where: Where, subjects: Sequence[str]) -> tuple[str, dict[str, Files]]:
    """The layout, and each subject's files. 'nsd' stands for any of its layouts, the raw one first."""
    source = where.source
    if not source.exists():
        raise AbsentError(
            f"There is no {source}. Run 'caia reconstruct prepare' with --source, or with 'epochs' for EEG or MEG. "
            "Or make data with 'caia simulate nsd data/nsd --layout brain-diffuser'."
        )
    found = _subject_folders(source) if dataset != "arrays" else {}
    if layout := next((layout for layout in found if dataset in ("auto", "nsd", layout)), None):
        numbers = {f"sub-{number:02d}": number for number in sorted(found[layout])}
        if unknown := [subject for subject in subjects if subject not in numbers]:
            raise CaiaError(f"{source} has no {a_few(unknown)}. Give --subject one of: {', '.join(numbers)}.")
        wanted = {subject: numbers[subject] for subject in subjects or numbers}
        return layout, {name: FILES[layout](where, number, found[layout][number]) for name, number in wanted.items()}
    files = _plain_files(source) if dataset in ("auto", "arrays") else {}
    if not any(path.suffix.lower() in LISTERS for path in files.values()) or (source / "nsddata").exists():
        holds = f"holds the layout {next(iter(found))}, not {dataset}" if found else "holds no responses"
        raise AbsentError(
            f"{source} {holds}. Give --source a .mat, .npz or .npy file, or the folder that holds nsddata_betas "
            "(raw NSD), processed_data (Brain-Diffuser) or subj01 (Algonauts 2023)."
        )
    if len(subjects) > 1:
        raise CaiaError("Plain arrays hold one subject, and --subject only names it. Prepare one source at a time.")
    if where.images:
        shown = {path: f"{PICTURES}/{name}" for name, path in _plain_files(where.images).items() if path != source}
        files = {name: path for name, path in files.items() if path not in shown}
        files |= {name: path for path, name in shown.items()}
    return "arrays", {subjects[0] if subjects else "sub-01": files}
