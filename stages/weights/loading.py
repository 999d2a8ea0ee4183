"""Reads a weights file as tensors only, so that it can run no code."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stages.errors import CaiaError, exhausted_memory
from stages.weights.published import Published

Network = TypeVar("Network", bound=nn.Module)


def read_tensors(path: Path) -> dict[str, Tensor]:
    with open(path, "rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # by content: files in the hub's cache have no suffix
    return load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)


def load_network(
    path: Path, published: Published, build: Callable[[Mapping[str, Tensor]], Network], prefix: str = ""
) -> Network:
    """The frozen network that `build` makes to suit the tensors under `prefix`. Every name and shape must match."""

    def load(state: Mapping[str, Tensor]) -> Network:
        with torch.device("meta"):
            network = build(state)
        network.load_state_dict(state, assign=True)
        return network

    return load_with(path, published, load, prefix)


def load_with(
    path: Path, published: Published, load: Callable[[Mapping[str, Tensor]], Network], prefix: str = ""
) -> Network:
    """The same, for a network that puts the tensors in place itself."""
    if not path.is_file():
        raise CaiaError(f"The weights file {path} is needed again, but is gone. Put it back. Or: {published.advice}")
    try:
        stored = read_tensors(path)
        state = {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}
        if not state:  # timm would take this as a request to download
            raise ValueError
        network = load(state)
    except Exception as error:  # unpickling a damaged file can raise nearly anything
        if exhausted_memory(error):
            raise
        raise CaiaError(f"{path} is not a plain {published.network} weights file. {published.advice}") from None
    # Checked here because a fused ReLU turns NaN into 0.
    if not all(value.isfinite().all() for value in state.values()):
        raise CaiaError(f"{path} has NaN or infinite weights. {published.advice}")
    return network.float().eval().requires_grad_(False)
