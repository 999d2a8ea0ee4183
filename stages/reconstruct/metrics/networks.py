"""The exact weights that each metric is defined by, and where they are published."""

import logging
from dataclasses import dataclass
from pathlib import Path

from stages.errors import CaiaError
from stages.parallel import progress
from stages.reconstruct.metrics.protocols import MINDEYE
from stages.weights.published import sha256_of_file
from stages.workspace.files import move

log = logging.getLogger("caia")

PATIENCE = 10  # seconds of silence from a host
TORCHVISION = "https://download.pytorch.org/models"


@dataclass(frozen=True)
class Weights:
    name: str  # in the folder
    megabytes: int
    sha256: str  # its start, as the publisher gives it
    address: str  # a URL, or REPOSITORY@REVISION/FILE on the Hugging Face hub

    @property
    def url(self) -> str:
        if "://" in self.address:
            return self.address
        from huggingface_hub import hf_hub_url

        repository, _, rest = self.address.partition("@")
        revision, _, file = rest.partition("/")
        return hf_hub_url(repository, file, revision=revision)

    def is_in(self, path: Path) -> bool:
        return sha256_of_file(path).startswith(self.sha256)


def _torchvision(name: str, megabytes: int) -> Weights:
    return Weights(name, megabytes, name.removesuffix(".pth").rpartition("-")[2], f"{TORCHVISION}/{name}")


WEIGHTS = {
    "alexnet": _torchvision("alexnet-owt-7be5be79.pth", 244),
    "inception": Weights(
        "inception_v3.tv_in1k.safetensors",
        96,
        "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
        "timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c/model.safetensors",
    ),
    "effnet": _torchvision("efficientnet_b1_rwightman-bac287d4.pth", 32),
    "swav": Weights(
        "swav_800ep_pretrain.pth.tar",
        114,
        "",
        "https://dl.fbaipublicfiles.com/deepcluster/swav_800ep_pretrain.pth.tar",
    ),
    # Last, as the slowest: a wrong file of another network is refused before it starts.
    "clip": Weights(
        "vit_large_patch14_clip_224.openai.safetensors",
        1711,
        "9ce2e8a8ebfff3793d7d375ad6d3c35cb9aebf3de7ace0fc7308accab7cd207e",
        "timm/vit_large_patch14_clip_224.openai@18d0535469bb561bf468d76c1d73aa35156c922b/open_clip_model.safetensors",
    ),
}
MINDEYE_EFFNET = _torchvision("efficientnet_b1-c27df63c.pth", 32)


def weights_of(protocol: str) -> dict[str, Weights]:
    return WEIGHTS | ({"effnet": MINDEYE_EFFNET} if protocol == MINDEYE else {})


def folder_of(named: Path | None, workspace: Path) -> Path:
    return named.expanduser() if named else workspace / "networks"


def present(folder: Path, protocol: str) -> dict[str, Path]:
    """The file of each network that is in the folder. Never asks a host."""
    paths = {network: folder / weights.name for network, weights in weights_of(protocol).items()}
    return {network: path for network, path in paths.items() if path.is_file()}


def _fetch(weights: Weights, path: Path) -> None:
    from httpx2 import HTTPError
    from huggingface_hub import get_session

    from stages.hub import retry_busy_hosts, why_failed

    retry_busy_hosts()
    aside = path.with_name(f".{path.name}.partial")
    try:
        with get_session().stream("GET", weights.url, timeout=PATIENCE) as reply:
            if not reply.is_success or "html" in reply.headers.get("content-type", ""):
                raise CaiaError(f"the answer was not the file (status {reply.status_code})")
            with aside.open("wb") as file, progress(weights.name, weights.megabytes * 10**6, "B") as bar:
                for chunk in reply.iter_bytes():
                    bar.update(file.write(chunk))
        if not weights.is_in(aside):
            raise CaiaError("its checksum is not the published one")
        move(aside, path)
    except (HTTPError, ConnectionError) as error:  # the second under HF_HUB_OFFLINE
        raise CaiaError(why_failed(error)) from None
    finally:
        aside.unlink(missing_ok=True)


def download(folder: Path, protocol: str) -> None:
    """Fetch each missing file. A failure costs only that network's metrics."""
    folder.mkdir(parents=True, exist_ok=True)
    for weights in weights_of(protocol).values():
        if not (folder / weights.name).is_file():
            log.info("downloading %s (about %d MB)", weights.name, weights.megabytes)
            try:
                _fetch(weights, folder / weights.name)
            except CaiaError as error:
                log.warning("could not get %s: %s. Save it by hand as %s", weights.url, error, folder / weights.name)
