"""Loads a generator's parts by their known classes, so that no file of the folder chooses code to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from stages.errors import CaiaError, exhausted_memory
from stages.hardware import pick_device
from stages.reconstruct.refine.sources import Parts


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file can raise nearly anything
        if isinstance(error, CaiaError) or exhausted_memory(error):
            raise
        problem = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        raise CaiaError(f"Cannot load {path} ({problem}). Fetch it again.") from None


class Loader:
    def __init__(self, parts: Parts, device: str) -> None:
        self.parts, self.device = parts, pick_device(device)
        self.dtype = torch.float16 if self.device.type == "cuda" else torch.float32
        for library in (diffusers, transformers):
            library.utils.logging.set_verbosity_error()
            library.utils.logging.disable_progress_bar()

    def folder(self, part: str) -> Path:
        return self.parts[part][0].parent

    def plain(self, kind: Any, part: str, **options: Any) -> Any:
        with reading(self.folder(part)):
            return kind.from_pretrained(self.folder(part), local_files_only=True, **options)

    def network(self, kind: Any, part: str) -> Any:
        """On the CPU, until a pipeline has dropped what it does not use."""
        safetensors = self.parts[part][0].suffix == ".safetensors"  # both libraries read .bin files as tensors only
        network, report = self.plain(
            kind, part, output_loading_info=True, dtype=self.dtype, use_safetensors=safetensors
        )
        if missing := sorted(report["missing_keys"]):  # the libraries would leave them random
            raise CaiaError(f"{self.folder(part)} lacks {len(missing)} tensors, such as {missing[0]}. Fetch it again.")
        return network.eval().requires_grad_(False)

    def scheduler(self) -> Any:
        return self.plain(diffusers.DDIMScheduler, "scheduler", clip_sample=False)
