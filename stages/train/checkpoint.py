"""Saves and restores an unfinished training run."""

import json
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from stages.train.loop import Training
from stages.workspace.checksums import keep, kept


def save_checkpoint(path: Path, state: Training) -> None:
    groups = {"now": state.objective.state_dict(), "best": state.best_weights}
    groups |= {"averaged": state.averaged.state_dict()} if state.averaged else {}
    groups |= {str(number): moments for number, moments in state.optimiser.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": value.cpu() for group, values in groups.items() for name, value in values.items()}
    history = torch.frombuffer(bytearray(json.dumps(state.history).encode()), dtype=torch.uint8)
    keep(path, save(tensors | {"history/json": history}))


def restore_checkpoint(path: Path, state: Training) -> None:
    """Without an intact checkpoint, training starts over and reaches the same result."""
    if not (content := kept(path)):
        return
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load(content).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    history = json.loads(groups.pop("history")["json"].numpy().tobytes())
    state.objective.load_state_dict(groups.pop("now"))
    if state.averaged:
        state.averaged.load_state_dict(groups.pop("averaged"))
    state.history, state.best_weights = history, groups.pop("best")
    moments = {int(number): values for number, values in groups.items()}
    state.optimiser.load_state_dict(state.optimiser.state_dict() | {"state": moments})
