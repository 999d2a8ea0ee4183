"""What a check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"


@dataclass(frozen=True)
class Verdict:
    state: str
    summary: str
    figures: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, failed: bool, summary: str, figures: Mapping[str, Any]) -> "Verdict":
        return cls(FAILED if failed else PASSED, summary, figures)
