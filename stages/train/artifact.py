"""Reads a model artifact."""

from safetensors.torch import load_file

from stages.model.decoder import Architecture, Decoder
from stages.workspace.artifact import Artifact

WEIGHTS = "weights.safetensors"


def load_decoder(model: Artifact) -> Decoder:
    decoder = Decoder(Architecture(**model.info["architecture"]))
    decoder.load_state_dict(load_file(model.path / WEIGHTS))
    return decoder.eval().requires_grad_(False)
