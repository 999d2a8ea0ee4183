"""A weights file on the Hugging Face hub, pinned to exact content."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stages.errors import CaiaError
from stages.workspace.digests import digest_of_file


def sha256_of_file(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Published:
    network: str
    command: str  # the one that takes a local copy
    repository: str
    revision: str
    file: str
    digest: str  # known in advance, so keys need no download and a local copy gives the same key
    checksum: Callable[[Path], str] = digest_of_file  # what gave `digest`
    authors_copy: str = ""

    @property
    def advice(self) -> str:
        if not self.repository:
            what = f"a copy of {self.authors_copy}" if self.authors_copy else "the tensors of that network"
            return f"Run 'caia {self.command} --weights FILE' with {what}."
        address = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"
        places = f"{address} or {self.authors_copy}" if self.authors_copy else address
        return f"Fetch {places} by hand and run 'caia {self.command} --weights FILE'."

    def _fetch(self, files: Sequence[str]) -> Path:
        """The first of these files that can be had."""
        from huggingface_hub import hf_hub_download

        from stages.hub import retry_busy_hosts, why_failed

        retry_busy_hosts()
        for file in files:
            try:
                return Path(hf_hub_download(self.repository, file, revision=self.revision))
            except Exception as error:  # its HTTP client's errors share no base class with its own
                reason = why_failed(error)
        raise CaiaError(f"Cannot download the {self.network} weights ({reason}). {self.advice}")

    def pin(self, files: Sequence[str]) -> dict[str, str]:
        """The fields that fix weights whose content was not known in advance."""
        path = self._fetch(files)
        return {"revision": path.parent.name, "file": path.name, "digest": self.checksum(path)}

    def download(self) -> Path:
        path = self._fetch([self.file])
        if self.checksum(path) != self.digest:
            raise CaiaError(f"{path} is not the published weights file. Delete it and try again. Or: {self.advice}")
        return path
