"""Which device and number format to compute in."""

import logging
import os
import re
import warnings
from functools import cache

import torch

from stages.errors import CaiaError

log = logging.getLogger("caia")

ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)([af]?)")
JETSONS = {53, 62, 72, 87}  # before CUDA 13.2 they ran only binaries of their own


def _runs_on(architecture: str, card: int) -> bool:
    """Whether code for an entry of PyTorch's list, such as sm_80, runs on a card of a capability such as 86."""
    if not (match := ARCHITECTURE.fullmatch(architecture)):
        return False
    is_binary, built, variant = match[1] == "sm", int(match[2]), match[3]
    toolkit = tuple(map(int, str(torch.version.cuda).split(".")))
    if variant == "a" or (is_binary and card in JETSONS and toolkit < (13, 2)):
        return card == built
    # A binary serves the later cards of its major version. PTX is compiled on the spot for any later card.
    return card >= built and (card // 10 == built // 10 or not (is_binary or variant))


def _cuda_obstacle() -> str | None:
    """Return why the CUDA card that PyTorch has found cannot be used. `is_available` does not look at that."""
    built = torch.cuda.get_arch_list()
    if torch.version.hip or not built:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # starting CUDA says the same in twenty lines
            major, minor = torch.cuda.get_device_capability()
    except RuntimeError as error:
        return f"CUDA does not start ({str(error).partition(chr(10))[0].rstrip('.')})"
    if any(_runs_on(architecture, 10 * major + minor) for architecture in built):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for this CUDA card (sm_{major}{minor}), only for "
        f"{' '.join(built)}; https://pytorch.org/get-started/locally lists other builds"
    )


@cache
def _say_once(line: str) -> None:
    log.warning(line)


def pick_device(wanted: str = "auto") -> torch.device:
    if wanted in ("auto", "cuda") and torch.cuda.is_available():
        if not (obstacle := _cuda_obstacle()):
            return torch.device("cuda")
        if wanted == "cuda":
            raise CaiaError(f"{obstacle}. Use --device cpu.")
        _say_once(f"using the CPU: {obstacle}")
    elif wanted in ("auto", "mps") and torch.backends.mps.is_available():
        return torch.device("mps")
    elif wanted not in ("auto", "cpu"):
        raise CaiaError(f"PyTorch finds no {wanted} device on this machine. Use --device cpu.")
    return torch.device("cpu")


def repeatable_device(wanted: str) -> torch.device:
    """For training, where the same seed must give the same weights."""
    device = pick_device(wanted)
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)  # a library's encoder may have no such kernel
    return device


def uses_onednn(device: torch.device) -> bool:
    """Whether this PyTorch has oneDNN, its library of fast kernels for processors, and it is switched on."""
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if uses_onednn(device):
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return False
