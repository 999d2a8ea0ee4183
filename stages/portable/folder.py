"""Reads and writes a model's folder: model.json and safetensors files, none of which can run code."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from stages.errors import CaiaError
from stages.model.architecture import LINEAR
from stages.model.mixture import Member, Mixture
from stages.portable.card import FORMAT_VERSION, Card
from stages.train.artifact import restored, restored_linear
from stages.workspace.checksums import is_sealed, sealed
from stages.workspace.digests import digest_of_file
from stages.workspace.files import read_json, write_atomically, write_json
from stages.workspace.outputs import Outputs, Written, reached

CARD, WEIGHTS, WHITENER = "model.json", "weights.safetensors", "whitener"
LONGEST_UNUSED = 4096  # a size in the architecture that this model's parts may not need
AGAIN = "Copy the whole folder again, or export the model again with --overwrite."


def network_file(stage: str) -> str:
    return f"{stage}-network.safetensors"


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    whitener: np.ndarray  # (channels, inputs)
    mixture: Mixture


def _compact(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Many networks were trained in 16 bits, and lose nothing in half the space."""
    exact = (name for name, value in tensors.items() if value.is_floating_point() and (value.half() == value).all())
    return {name: value.clone().contiguous() for name, value in tensors.items()} | {
        name: tensors[name].half().contiguous() for name in exact
    }


def write_model(model: Model, networks: Mapping[str, Mapping[str, Tensor]]) -> None:
    """`networks` has the tensors that each picture stage needs."""
    folder, files = model.folder, {network_file(stage): _compact(tensors) for stage, tensors in networks.items()}
    members: dict[str, Member] = {str(number): each for number, each in enumerate(model.mixture.networks)}
    members |= {LINEAR: model.mixture.linear} if model.mixture.linear else {}
    files[WEIGHTS] = {WHITENER: torch.from_numpy(model.whitener).contiguous()} | {
        f"{prefix}.{name}": value.contiguous()
        for prefix, member in members.items()
        for name, value in member.state_dict().items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensors in files.items():
        write_atomically(folder / name, save(tensors))
    card = model.card.model_copy(update={"files": {name: digest_of_file(folder / name) for name in files}})
    write_json(folder / CARD, sealed(card.model_dump(mode="json")))


def require_room(folder: Path, run: str, whitener: str, outputs: Outputs) -> None:
    """An export's card lists its files, so it is known even where it was written by an earlier release."""
    folder = reached(folder)
    names, written = [CARD, WEIGHTS, network_file("features"), network_file("saliency")], {}
    with suppress(CaiaError):
        card = _read_card(folder)
        files = card.files | {CARD: digest_of_file(folder / CARD)}
        written = {name: Written([digest], f"{card.run} {card.signal.whitener}") for name, digest in files.items()}
    outputs.require_room(folder, names, f"{run} {whitener}", written)
    if not (written or outputs.overwrite) and any(folder.glob("[!.]*")):
        raise CaiaError(f"{folder} holds other files. Name a new or an empty folder, or add --overwrite.")


def _read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        raise CaiaError(f"{folder} has no {CARD}. Name a folder that 'caia export-model' wrote.")
    try:
        stored = read_json(folder / CARD)
        if stored["format_version"] > FORMAT_VERSION:
            raise CaiaError(f"{folder} was written by a newer caia. Upgrade caia to use this model.")
        if not is_sealed(stored):
            raise ValueError
        return Card.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise CaiaError(f"{folder / CARD} is damaged. {AGAIN}") from None


def read_model(folder: Path) -> Model:
    card = _read_card(folder)
    for name in {WEIGHTS, *card.files}:
        if not (folder / name).is_file() or digest_of_file(folder / name) != card.files.get(name):
            raise CaiaError(f"{folder / name} is missing or damaged. {AGAIN}")

    def weights(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    try:
        tensors, signal = load_file(folder / WEIGHTS), card.signal
        whitener = tensors[WHITENER].view(len(signal.channels), len(signal.inputs)).numpy()
        longest = max(LONGEST_UNUSED, *(tensor.numel() for tensor in tensors.values()))
        sizes = [size for shape in (card.architecture, card.linear) if shape for size in astuple(shape)]
        if any(isinstance(size, int) and size > longest for size in sizes) or not (card.members or card.linear):
            raise ValueError
        networks = [restored(card.architecture, weights(f"{number}.")) for number in range(card.members)]
        linear = restored_linear(card.linear, weights(f"{LINEAR}.")) if card.linear else None
    except (SafetensorError, RuntimeError, LookupError, ValueError, TypeError, ArithmeticError):
        raise CaiaError(f"{folder / CARD} does not describe the weights beside it. {AGAIN}") from None
    return Model(folder, card, whitener, Mixture(networks, linear, card.network_weight))
