"""What a workspace holds, how that compares with a plan, and what can safely go."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stages.errors import CaiaError, a_few
from stages.workspace.artifact import MANIFEST, Manifest, Step
from stages.workspace.store import PARTIAL, DamagedError, Workspace

State = Literal["current", "stale", "unused", "partial", "damaged"]


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    path: Path
    state: State
    reason: str
    bytes: int
    manifest: Manifest | None = None


def changed_sources(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changes = {
        "changed": [name for name in before if name in now and now[name] != before[name]],
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
    }
    return [f"{a_few(names)} {change}" for change, names in changes.items() if names]


def why_stale(manifest: Manifest, step: Step) -> str:
    reasons = [
        f"{name} was {manifest.settings.get(name)}, now {value}"
        for name, value in step.settings.items()
        if manifest.settings.get(name) != value
    ]
    reasons += changed_sources(manifest.sources, step.sources)
    reasons += [f"input {change}" for change in changed_sources(manifest.inputs, step.input_keys)]
    if manifest.stage_version != step.version:
        reasons.append("made by another version of this stage")
    return "; ".join(reasons)


def _size(folder: Path) -> int:
    size = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # another command may be at work in it
                size += os.path.getsize(os.path.join(place, name))
    return size


def _was_an_artifact(folder: Path) -> bool:
    """The workspace may be a folder in which the user has artifacts/ of their own."""
    with suppress(OSError):
        return b'"stage_version"' in (folder / MANIFEST).read_bytes()
    return False


def survey(workspace: Workspace, plan: Sequence[Step]) -> list[Entry]:
    planned = {(step.stage, step.label): step for step in plan}
    keys = {step.key for step in plan}

    def judge(path: Path) -> tuple[State, str, Manifest | None]:
        if path.suffix:
            return "partial", "unfinished" + ("; 'caia run' resumes it" if path.stem in keys else ""), None
        try:
            manifest = workspace.open(path).manifest
        except DamagedError as error:
            return "damaged", error.reason, None
        if manifest.key in keys:
            return "current", "", manifest
        if step := planned.get((manifest.stage, manifest.label)):
            return "stale", why_stale(manifest, step), manifest
        return "unused", "not part of the current choices", manifest

    entries = []
    for path in workspace.folders():
        state, reason, manifest = judge(path)
        if path.exists() and (state != "damaged" or path.name in keys or _was_an_artifact(path)):
            entries.append(Entry(path.parent.name, path.stem, path, state, reason, _size(path), manifest))
    return entries


def inputs_of(entries: Iterable[Entry]) -> set[str]:
    return {key for entry in entries if entry.manifest for key in entry.manifest.inputs.values()}


def require_idle(workspace: Workspace) -> None:
    """A running command may need what the current choices do not, as a sweep does."""
    for path in (path for path in workspace.folders() if path.suffix == PARTIAL):
        try:
            workspace.lock(path.stem).acquire(blocking=False).lock.release()
        except TimeoutError:
            raise CaiaError(
                f"Another command is building {path.parent.name} in {workspace.root}. Clean when it has finished."
            ) from None


def remove(workspace: Workspace, entry: Entry) -> bool:
    """Delete an artifact, unless another command is building it."""
    try:
        with workspace.lock(entry.key).acquire(blocking=False):
            shutil.rmtree(entry.path)
    except (TimeoutError, FileNotFoundError):
        return False
    return True
