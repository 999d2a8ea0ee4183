"""Makes decoders, and reads and writes a model artifact's files."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, nn

from stages.model.architecture import Architecture
from stages.model.brain import BrainDecoder
from stages.model.decoder import Decoder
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


def _weights_file(folder: Path, member: int) -> Path:
    return folder / f"weights{f'-{member + 1}' if member else ''}.safetensors"


def save_weights(folder: Path, member: int, weights: Mapping[str, Tensor]) -> None:
    _weights_file(folder, member).write_bytes(save(dict(weights)))


def load_decoder(model: Artifact, member: int = 0) -> BrainDecoder:
    decoder = make_decoder(Architecture(**model.info["architecture"]))
    decoder.load_state_dict(load_file(_weights_file(model.path, member)))
    return decoder.eval().requires_grad_(False)


def load_ensemble(model: Artifact) -> list[BrainDecoder]:
    return [load_decoder(model, member) for member in range(model.manifest.settings["ensemble"])]


def save_learned(folder: Path, labels: set[tuple[str, str]]) -> None:
    images, concepts = zip(*sorted(labels), strict=True)
    write_arrays(folder, learned_image=images, learned_concept=concepts)


def learned_from(model: Artifact) -> set[tuple[str, str]]:
    """The image id and concept of every trial that fitted, validated or calibrated it."""
    return labelled(read_array(model.path, "learned_image"), read_array(model.path, "learned_concept"))
