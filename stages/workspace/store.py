"""Finds artifacts, and builds the missing ones aside, under a lock."""

import errno
import logging
import math
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stages.errors import CaiaError
from stages.workspace import CHOICES, CONFIG
from stages.workspace.artifact import FORMAT_VERSION, KEY_LENGTH, MANIFEST, Artifact, Job, Manifest, Step
from stages.workspace.checksums import is_foreign, is_sealed, sealed
from stages.workspace.digests import Digests, digest_of_file
from stages.workspace.files import move, read_json, write_json
from stages.workspace.notes import Notes
from stages.workspace.origins import Recorded, read_origins, record_origin
from stages.workspace.resuming import SCRATCH, drop_unfinished, outputs

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger("caia")

PARTIAL = ".partial"
FOLDER = rf"[0-9a-f]{{{KEY_LENGTH}}}(\{PARTIAL})?"
NO_SUCH_FILE = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
SMALL = 4 << 20  # bytes of an artifact that is read through whenever it is opened
LIBRARIES = {
    "braindecode": "braindecode",
    "cv2": "opencv-contrib-python-headless",
    "diffusers": "diffusers",
    "mne": "mne",
    "numcodecs": "numcodecs",
    "numpy": "numpy",
    "open_clip": "open_clip_torch",
    "PIL": "pillow",
    "pywt": "pywavelets",
    "stages": "caia",
    "timm": "timm",
    "torch": "torch",
    "torchvision": "torchvision",
    "transformers": "transformers",
    "zarr": "zarr",
}


class DamagedError(CaiaError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} is damaged: {reason}. Rebuild it with 'caia run'.")
        self.reason = reason


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        cache = self.root / "digests.json"  # in a folder of the user's, that name may be taken
        self.digests = Digests(self.root / ".caia-digests.json" if is_foreign(cache) else cache)
        self.notes = Notes(self.root / "notes")
        self.built: set[str] = set()
        self._announced: set[str] = set()
        self._building = False
        self._read_through: set[Path] = set()

    def folders(self, stage: str = "*") -> Iterator[Path]:
        """Every artifact folder, finished or not."""
        for path in sorted(self.root.glob(f"artifacts/{stage}/*")):
            if re.fullmatch(FOLDER, path.name) and path.is_dir():
                yield path

    def keeps(self, path: Path) -> bool:
        """Whether this is one of the workspace's own records, or would lie in an artifact."""
        whole = path.parent.resolve() / path.name
        inside = whole.relative_to(self.root).as_posix().lower() if whole.is_relative_to(self.root) else ""
        return inside in (CHOICES, self.digests.cache.name) or bool(re.match(f"artifacts/[^/]+/{FOLDER}/", inside))

    def origins(self, path: Path) -> list[Recorded]:
        return read_origins(path, self.root.parent)

    def note_origin(self, step: Step) -> None:
        """Record with a finished artifact where its sources lie, unless it knows that place."""
        if step.origin and (path := self.path_of(step)).exists():
            record_origin(path, step.origin, self.root.parent, self.digests)

    def source_files(self) -> list[str]:
        """Every file that the workspace is known to have read."""
        recorded = (file for path in self.folders() for origin in self.origins(path) for file in origin.files)
        return [CONFIG, *recorded, *self.digests.paths]

    def path_of(self, step: Step) -> Path:
        return self.root / "artifacts" / step.stage / step.key

    def manifest(self, path: Path) -> Manifest:
        try:
            stored = read_json(path / MANIFEST)
            if stored["format_version"] > FORMAT_VERSION:
                raise CaiaError(f"{path} was written by a newer caia. Upgrade caia to use this workspace.")
            manifest = Manifest.model_validate(stored)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise DamagedError(path, "its manifest cannot be read") from None
        if not is_sealed(stored):
            raise DamagedError(path, "its manifest has changed")
        if (manifest.stage, manifest.key) != (path.parent.name, path.name):
            raise DamagedError(path, "its manifest belongs to another artifact")
        return manifest

    def open(self, path: Path) -> Artifact:
        """Check every file first. Damage may leave a file's size and times alone, so a build does not trust those."""
        manifest = self.manifest(path)
        reread = 0 if path in self._read_through else math.inf if self._building else SMALL
        try:
            found = self.digests.of({name: f"{path}/{name}" for name in manifest.files}, reread)
        except OSError as error:
            if error.errno not in NO_SUCH_FILE:
                raise
            raise DamagedError(path, f"{error.filename[len(str(path)) + 1 :]} is missing") from None
        except ValueError:
            raise DamagedError(path, "its manifest names an impossible file") from None
        for name, digest in manifest.files.items():
            if found[name] != digest:
                raise DamagedError(path, f"{name} has changed")
        if self._building:
            self._read_through.add(path)
        return Artifact(path, manifest)

    def locate(self, key: str, stage: str = "*") -> Path:
        """The folder of the artifact with this key, or with a key that starts so."""
        matches = [path for path in self.folders(stage) if path.name.startswith(key) and not path.suffix]
        if len(matches) != 1:
            kind = "artifact" if stage == "*" else stage
            problem = "more than one" if matches else "no"
            raise CaiaError(
                f"{self.root} has {problem} {kind} with key '{key}'. "
                "'caia status' lists the keys, and 'caia run' rebuilds what was deleted."
            )
        return matches[0]

    def get(self, key: str, stage: str = "*") -> Artifact:
        return self.open(self.locate(key, stage))

    def find(self, step: Step) -> Artifact | None:
        try:
            return self.open(self.path_of(step))
        except DamagedError:
            return None

    def lock(self, key: str) -> "BaseFileLock":
        from filelock import FileLock  # slow to import, and a rerun with nothing to do needs no lock

        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{key}.lock")

    def ensure(self, step: Step | Artifact) -> Artifact:
        """The step's artifact, built first if need be, as are the inputs that this takes."""
        if isinstance(step, Artifact):
            return self.open(step.path) if self._building else step
        artifact = self.find(step)
        if artifact is None:
            with self._distrusting_times():
                inputs = {name: self.ensure(needed) for name, needed in step.inputs.items()}
                with self.lock(step.key):
                    artifact = self.find(step) or self._build(step, inputs)
        self.note_origin(step)
        if step.key not in self._announced:
            self._announced.add(step.key)
            log.info("%s: up to date (%s)", step.title, step.key)
        return artifact

    @contextmanager
    def _distrusting_times(self) -> Iterator[None]:
        before, self._building = self._building, True
        try:
            yield
        finally:
            self._building = before

    def _build(self, step: Step, inputs: dict[str, Artifact]) -> Artifact:
        final = self.path_of(step)
        aside = final.with_suffix(PARTIAL)
        resuming = (aside / SCRATCH).exists()
        log.info("%s: %s", step.title, "resuming" if resuming else "building")
        started = time.monotonic()
        if resuming:
            drop_unfinished(aside)
        elif aside.exists():
            shutil.rmtree(aside)
        aside.mkdir(parents=True, exist_ok=True)
        try:
            info = step.build(Job(aside, inputs, lambda wanted: self._siblings(step, wanted)))
        except CaiaError:
            if not resuming:  # a killed command's work must outlive a mistake in its rerun
                shutil.rmtree(aside, ignore_errors=True)  # Windows keeps a file that is still mapped
            raise
        except Exception as error:
            vars(error).setdefault("step", step)  # advice on memory depends on what was being built
            raise
        manifest = _describe(step, aside, info)
        write_json(aside / MANIFEST, sealed(manifest.model_dump()))
        shutil.rmtree(aside / SCRATCH, ignore_errors=True)
        shutil.rmtree(final, ignore_errors=True)  # a damaged one
        move(aside, final)
        self._read_through.add(final)
        for name, digest in manifest.files.items():
            self.digests.remember(f"{final}/{name}", digest, (final / name).stat())
        self.digests.save()
        self.built.add(step.key)
        self._announced.add(step.key)
        log.info("%s: built in %.1f s (%s)", step.title, time.monotonic() - started, step.key)
        return Artifact(final, manifest)

    def _siblings(self, step: Step, wanted: Callable[[Manifest], bool]) -> list[Artifact]:
        siblings = []
        for path in self.folders(step.stage):
            try:
                manifest = self.manifest(path)
                if manifest.stage_version == step.version and wanted(manifest):
                    siblings.append(self.open(path))
            except (CaiaError, OSError):  # another command may be moving it
                continue
        return siblings


@cache
def _version(distribution: str) -> str:
    from importlib.metadata import distributions

    return next((found.version for found in distributions(name=distribution)), "unknown")


def _describe(step: Step, folder: Path, info: dict[str, Any]) -> Manifest:
    return Manifest(
        format_version=FORMAT_VERSION,
        stage=step.stage,
        stage_version=step.version,
        key=step.key,
        label=step.label,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=dict(step.settings),
        inputs=step.input_keys,
        info=info,
        libraries={name: _version(name) for module, name in LIBRARIES.items() if module in sys.modules},
        sources=dict(step.sources),
        files={name: digest_of_file(path) for name, path in outputs(folder).items()},
    )
