"""A step is work that is planned; an artifact is the folder that it leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stages.workspace.checksums import digest_of_value
from stages.workspace.origins import Origin

FORMAT_VERSION = 1
KEY_LENGTH = 16
MANIFEST = "manifest.json"


class Manifest(BaseModel):
    format_version: int
    stage: str
    stage_version: int
    key: str
    label: str
    created: str
    settings: dict[str, Any]
    inputs: dict[str, str]
    info: dict[str, Any]
    libraries: dict[str, str]
    sources: dict[str, str]
    files: dict[str, str]


@dataclass(frozen=True)
class Artifact:
    path: Path
    manifest: Manifest

    @property
    def key(self) -> str:
        return self.manifest.key

    @property
    def info(self) -> dict[str, Any]:
        return self.manifest.info


@dataclass(frozen=True)
class Job:
    """What a step's build function gets. After a kill, `out` still holds what it had written."""

    out: Path
    inputs: Mapping[str, Artifact]
    siblings: Callable[[Callable[[Manifest], bool]], list[Artifact]]  # intact ones of the same stage


@dataclass(frozen=True)
class Step:
    """`build` fills `Job.out` and returns the manifest's `info`. Raise `version` when its output changes."""

    stage: str
    version: int
    build: Callable[[Job], dict[str, Any]]
    label: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Step | Artifact] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    origin: Origin | None = None  # where those sources lie

    @property
    def input_keys(self) -> dict[str, str]:
        return {name: step.key for name, step in self.inputs.items()}

    def with_inputs(self) -> Iterator[Step]:
        """Every step that it takes, each after its own inputs. One that several need comes several times."""
        for needed in self.inputs.values():
            if isinstance(needed, Step):
                yield from needed.with_inputs()
        yield self

    @cached_property
    def key(self) -> str:
        identity = [self.stage, self.version, self.label, self.settings, self.input_keys, self.sources]
        return digest_of_value(identity)[:KEY_LENGTH]

    @property
    def title(self) -> str:
        return f"{self.stage} {self.label}".strip()
