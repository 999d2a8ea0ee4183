"""Any model of braindecode as a brain encoder."""

import sys
from contextlib import redirect_stdout

import torch
from torch import nn

from stages.errors import CaiaError, exhausted_memory, suggest
from stages.model.architecture import BRAINDECODE, Architecture


def from_braindecode(shape: Architecture, width: int) -> nn.Module:
    try:
        from braindecode.models.util import models_dict
    except ImportError as error:
        raise CaiaError(
            f"--encoder {shape.encoder} needs braindecode ({error}). Run: pip install braindecode"
        ) from None
    wanted = shape.encoder.removeprefix(BRAINDECODE)
    by_name = {name.lower(): model for name, model in models_dict.items()}
    if wanted.lower() not in by_name:
        raise CaiaError(f"braindecode has no model '{wanted}'.{suggest(wanted, models_dict)} See its model list.")
    try:
        sizes = {"n_chans": shape.channels, "n_times": shape.samples, "sfreq": shape.rate, "n_outputs": width}
        with redirect_stdout(sys.stderr):  # its warnings can go through MNE's log, which writes among the results
            model = nn.Sequential(by_name[wanted.lower()](**sizes), nn.Flatten())
        with torch.no_grad():
            model.eval()(torch.zeros(2, shape.channels, shape.samples)).view(2, width)
    except Exception as error:  # each model has its own limits, and its own way to state them
        if exhausted_memory(error):
            raise
        raise CaiaError(
            f"braindecode's {wanted} cannot take {shape.channels} channels of {shape.samples} samples: "
            f"{str(error)[:200].rstrip('.')}. Try a longer window, as with --preset full-second, or another model."
        ) from None
    return model.train()
