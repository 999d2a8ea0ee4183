"""A file as its host describes it."""

import hashlib
import re
from pathlib import Path, PureWindowsPath
from typing import Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

# On Windows these name a device, or a stream inside another file.
DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?|.*:.*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Remote:
    path: str
    url: str
    size: int = Field(ge=0)
    algorithm: Literal["sha256", "md5", "git"] = Field()
    checksum: str = Field(pattern=r"^[0-9a-f]{32,64}$")
    headers: dict[str, str] = Field(default_factory=dict, repr=False)

    def matches(self, file: Path) -> bool:
        if not file.is_file() or file.stat().st_size != self.size:
            return False
        digest = hashlib.sha1(b"blob %d\0" % self.size) if self.algorithm == "git" else hashlib.new(self.algorithm)
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: digest).hexdigest() == self.checksum


def escapes(name: str) -> bool:
    """Whether a name from a listing or an archive would leave its folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or any(part == ".." or DEVICE.fullmatch(part) for part in path.parts)


def is_leftover(name: str) -> bool:
    """What macOS and git leave behind. Skipping it also keeps the names of partial downloads safe."""
    return any(part.startswith((".", "__MACOSX")) for part in PureWindowsPath(name).parts)
