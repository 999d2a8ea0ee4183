"""Makes decoders, and reads and writes a model artifact's files."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save
from torch import Tensor, nn

from stages.errors import CaiaError
from stages.model.architecture import LINEAR, Architecture
from stages.model.brain import BrainDecoder
from stages.model.closed_form import LinearDecoder
from stages.model.decoder import Decoder
from stages.model.mixture import Member, Mixture
from stages.model.pixels import PixelDecoder, small_network
from stages.preprocess.artifact import labelled
from stages.workspace.arrays import read_array, write_arrays
from stages.workspace.artifact import Artifact


def make_decoder(shape: Architecture, clip_weights: Path | None = None) -> BrainDecoder:
    """Without `clip_weights`, a pixel decoder's CLIP is empty, and waits for stored ones."""
    if shape.blend != "pixels":
        return Decoder(shape)
    if shape.image_network == "small":
        return PixelDecoder(shape, small_network())
    from stages.features.trainable import InputScaling, trainable_clip

    # The authors leave the scaling out. A frozen network needs the input that it was trained on.
    scaling = InputScaling() if shape.image_network == "frozen" else nn.Identity()
    return PixelDecoder(shape, nn.Sequential(scaling, trainable_clip(clip_weights)))


def restored(shape: Architecture, weights: Mapping[str, Tensor]) -> BrainDecoder:
    decoder = make_decoder(shape)
    decoder.load_state_dict(weights)
    return decoder.eval().requires_grad_(False)


def restored_linear(shape: Architecture, weights: Mapping[str, Tensor]) -> LinearDecoder:
    decoder = LinearDecoder(shape)
    decoder.load_state_dict(weights)
    return decoder.eval()


def _file(folder: Path, member: int | None, held_out: bool = False) -> Path:
    """Return the file of a network, or with None that of the closed form."""
    name = LINEAR if member is None else f"weights-{member + 1}" if member else "weights"
    return folder / f"{'held-out-' * held_out}{name}.safetensors"


def _numbered(mixture: Mixture) -> dict[int | None, Member]:
    return dict(enumerate(mixture.networks)) | ({None: mixture.linear} if mixture.linear else {})


def save_model(folder: Path, final: Mixture, held_out: Mixture) -> dict[str, Any]:
    """Write a model, and those members of it that differed before they were fitted to the validation concepts.

    Return what it takes to load them.
    """
    before = _numbered(held_out)
    for number, member in _numbered(final).items():
        _file(folder, number).write_bytes(save(member.state_dict()))
        if before[number] is not member:
            _file(folder, number, held_out=True).write_bytes(save(before[number].state_dict()))
    linear = {"linear": asdict(final.linear.shape), "network_weight": final.network_weight} if final.linear else {}
    return {"architecture": asdict(final.members[0].shape)} | linear


def load_decoder(model: Artifact) -> BrainDecoder:
    """Load the first network."""
    if model.info["architecture"]["encoder"] == LINEAR:
        raise CaiaError("This model is the closed form alone, and has no network. Train one without --preset linear.")
    return restored(Architecture(**model.info["architecture"]), load_file(_file(model.path, 0)))


def load_model(model: Artifact, held_out: bool = False) -> Mixture:
    """Load the whole model, or as it was while the validation concepts were still `held_out`."""

    def weights(member: int | None) -> dict[str, Tensor]:
        before = _file(model.path, member, held_out)
        return load_file(before if before.name in model.manifest.files else _file(model.path, member))

    shape, linear = Architecture(**model.info["architecture"]), model.info.get("linear")
    count = model.manifest.settings["ensemble"] * (shape.encoder != LINEAR)
    networks = [restored(shape, weights(member)) for member in range(count)]
    if not linear:
        return Mixture(networks)
    return Mixture(networks, restored_linear(Architecture(**linear), weights(None)), model.info["network_weight"])


def save_learned(folder: Path, labels: set[tuple[str, str]]) -> None:
    images, concepts = zip(*sorted(labels), strict=True)
    write_arrays(folder, learned_image=images, learned_concept=concepts)


def learned_from(model: Artifact) -> set[tuple[str, str]]:
    """The image id and concept of every trial that fitted, validated or calibrated it."""
    return labelled(read_array(model.path, "learned_image"), read_array(model.path, "learned_concept"))
