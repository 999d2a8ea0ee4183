"""What a killed build leaves to its rerun. Nothing of it is used unchecked."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stages.workspace.checksums import keep_json, kept_json
from stages.workspace.digests import digest_of_file

SCRATCH = "resume"  # a build's notes to its own rerun; dropped when it finishes
RECEIPT = ".receipt"


def outputs(out: Path) -> dict[str, Path]:
    named = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    return {name: named[name] for name in sorted(named) if not name.startswith(f"{SCRATCH}/")}


def write_receipt(out: Path, name: str, files: Iterable[str], note: Mapping[str, Any]) -> None:
    """These files are finished, and a rerun may keep them."""
    digests = {file: digest_of_file(out / file) for file in files}
    keep_json(out / SCRATCH / f"{name}{RECEIPT}", {"files": digests, "note": note})


def read_receipt(out: Path, name: str) -> dict[str, Any] | None:
    """Its note, if its files are all there."""
    receipt = kept_json(out / SCRATCH / f"{name}{RECEIPT}")
    return receipt["note"] if receipt and all((out / file).exists() for file in receipt["files"]) else None


def drop_unfinished(out: Path) -> None:
    """Delete each file that is half-written, damaged or foreign: all that no receipt vouches for."""
    files, whole = outputs(out), set()
    for path in list((out / SCRATCH).glob(f"*{RECEIPT}")):
        listed = (kept_json(path) or {}).get("files")
        if listed and all(name in files and digest_of_file(files[name]) == listed[name] for name in listed):
            whole.update(listed)
        else:
            path.unlink()
    for name in files.keys() - whole:
        files[name].unlink()
