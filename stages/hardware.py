"""Which device and number format to compute in."""

import os

import torch

from stages.errors import CaiaError


def pick_device(wanted: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, there in present.items() if there)
    if not present[wanted]:
        raise CaiaError(f"PyTorch finds no {wanted} device on this machine. Use --device cpu.")
    return torch.device(wanted)


def repeatable_device(wanted: str) -> torch.device:
    """For training, where the same seed must give the same weights."""
    device = pick_device(wanted)
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)  # a library's encoder may have no such kernel
    return device


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "cpu":
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return False
