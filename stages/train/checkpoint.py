"""Saves and restores an unfinished training run."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from stages.train.loop import Training
from stages.workspace.files import write_atomically


def save_checkpoint(path: Path, state: Training) -> None:
    groups = {"now": state.objective.state_dict(), "best": state.best_weights}
    groups |= {str(number): moments for number, moments in state.optimiser.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": value.cpu() for group, values in groups.items() for name, value in values.items()}
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, save(tensors, {"history": json.dumps(state.history)}))


def restore_checkpoint(path: Path, state: Training) -> None:
    """Without a readable checkpoint, training starts over and reaches the same result."""
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            history = json.loads(file.metadata()["history"])
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except (FileNotFoundError, SafetensorError):
        return
    state.objective.load_state_dict(groups.pop("now"))
    state.history, state.best_weights = history, groups.pop("best")
    moments = {int(number): values for number, values in groups.items()}
    state.optimiser.load_state_dict(state.optimiser.state_dict() | {"state": moments})
