"""The published image networks, each pinned to exact weights."""

from dataclasses import dataclass
from pathlib import Path

from stages.errors import CaiaError
from stages.workspace.digests import digest_of_file


@dataclass(frozen=True)
class Backbone:
    repository: str
    revision: str
    digest: str  # known in advance, so keys need no download and a local copy gives the same key
    file: str = "open_clip_model.safetensors"

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        address = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"
        advice = f"Fetch {address} by hand and run 'caia features --weights FILE'."
        try:
            path = Path(hf_hub_download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # its HTTP client's errors share no base class with its own
            raise CaiaError(f"Cannot download the CLIP weights ({type(error).__name__}). {advice}") from None
        if digest_of_file(path) != self.digest:
            raise CaiaError(f"{path} is not the published weights file. Delete it and try again. Or: {advice}")
        return path


BACKBONES = {
    "RN50-quickgelu": Backbone(
        "timm/resnet50_clip.openai",
        "ec3d92cf63a5f9d591f0d611b736895966c73076",
        "cf052229dbee4a4222a72ace079b483b",
    ),
}
