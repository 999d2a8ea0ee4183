"""Where each generator's files are: in a folder that the user names, or in the hub's cache."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stages.datasets.folders import require_downloaded
from stages.errors import CaiaError
from stages.reconstruct.refine.settings import IP_ADAPTER, VERSATILE, RefineSettings

PATIENCE = 10  # seconds of silence from the hub
TENSORS = re.compile(r"(model|(diffusion_)?pytorch_model|ip-adapter_sd15)(-\d+-of-\d+)?\.(safetensors|bin)")
WITHOUT_TENSORS = ("tokenizer", "scheduler")


@dataclass(frozen=True)
class Source:
    option: str  # the setting that names a local copy
    repository: str
    revision: str
    gigabytes: int
    parts: tuple[str, ...]  # its folders that are used


SOURCES = {
    VERSATILE: [
        Source(
            "weights",
            "shi-labs/versatile-diffusion",
            "2926f8e11ea526b562cd592b099fcf9c2985d0b7",
            12,
            ("image_encoder", "text_encoder", "tokenizer", "image_unet", "text_unet", "vae", "scheduler"),
        )
    ],
    IP_ADAPTER: [
        Source(
            "weights",
            "stable-diffusion-v1-5/stable-diffusion-v1-5",
            "451f4fe16113bff5a5d2269ed5ad43b0592e9a14",
            4,
            ("text_encoder", "tokenizer", "unet", "vae", "scheduler"),
        ),
        Source(
            "adapter",
            "h94/IP-Adapter",
            "018e402774aeeddd60609b4ecdb7e298259dc729",
            3,
            ("models/image_encoder", "models"),
        ),
    ],
}

Parts = dict[str, list[Path]]  # the files of each part, by the last name of its folder; a tensor file comes first


def _needed(part: str, names: Iterable[str]) -> list[str]:
    """One copy of the tensors among a folder's several, then its settings. Nothing, if the part is not all there."""
    names = sorted(names)
    tensors = [name for name in names if TENSORS.fullmatch(name)]
    tensors = [name for name in tensors if name.endswith(".safetensors")] or tensors
    settings = [name for name in names if name.endswith((".json", ".txt")) and not name.startswith(".")]
    return tensors + settings if tensors or part in WITHOUT_TENSORS else []


def download(settings: RefineSettings) -> None:
    """Fetch, into the hub's cache, the needed files of each source that has no local copy."""
    from huggingface_hub import list_repo_files, model_info, snapshot_download

    from stages.hub import retry_busy_hosts, why_failed

    retry_busy_hosts()
    for source in SOURCES[settings.generator]:
        if getattr(settings, source.option):
            continue
        try:
            model_info(
                source.repository, revision=source.revision, timeout=PATIENCE
            )  # the calls below would wait and retry
            listed = [name.rpartition("/") for name in list_repo_files(source.repository, revision=source.revision)]
            wanted = [
                f"{part}/{name}"
                for part in source.parts
                for name in _needed(part, (name for folder, _, name in listed if folder == part))
            ]
            snapshot_download(source.repository, revision=source.revision, allow_patterns=wanted)
        except Exception as error:  # its HTTP client's errors share no base class with its own
            raise CaiaError(
                f"Cannot download {source.repository} ({why_failed(error)}). Fetch it from "
                f"https://huggingface.co/{source.repository} by hand, and pass its folder with --{source.option}."
            ) from None


def _cached(source: Source) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for revision in (source.revision, "main"):  # another program may have filled the cache
        found = try_to_load_from_cache(source.repository, f"{source.parts[0]}/config.json", revision=revision)
        if isinstance(found, str):
            return Path(found).parents[source.parts[0].count("/") + 1]
    return None


def locate(settings: RefineSettings) -> Parts:
    """Never asks a host."""
    parts = {}
    for source in SOURCES[settings.generator]:
        named = getattr(settings, source.option)
        root = named or _cached(source)
        for part in source.parts:
            names = _needed(part, (path.name for path in (root / part).glob("*"))) if root else []
            if not names and named:
                raise CaiaError(
                    f"{named / part} is missing or has no weights. With --generator {settings.generator}, "
                    f"--{source.option} takes a copy of https://huggingface.co/{source.repository}."
                )
            if not root or not names:
                raise CaiaError(
                    f"Refining needs {source.repository} (about {source.gigabytes} GB). "
                    f"Run 'caia reconstruct refine' with --download, or with --{source.option} DIR for a local copy."
                )
            files = parts[part.rpartition("/")[2]] = [root / part / name for name in names]
            require_downloaded(files)
    return parts
