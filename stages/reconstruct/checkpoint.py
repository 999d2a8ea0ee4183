"""The VDVAE checkpoint: where it is published, and what it adds to a key."""

from pathlib import Path

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.weights.published import Published
from stages.workspace.store import Workspace

ADDRESS = "https://openaipublic.blob.core.windows.net/very-deep-vaes-assets/vdvae-assets-2/"
FILE = "imagenet64-iter-1600000-model-ema.th"
VDVAE = Published("VDVAE", "reconstruct encode", "", "", FILE, "", authors_copy=ADDRESS + FILE)


def checkpoint_digest(workspace: Workspace, choices: Choices, path: Path | None) -> str:
    if path is None:
        raise CaiaError(f"VDVAE needs its checkpoint. {VDVAE.advice}")
    name = choices.portable(path)
    if path.is_file():
        choices.seen.weights[name] = workspace.digests.of({name: path})[name]
    elif name not in choices.seen.weights:
        raise CaiaError(f"There is no weights file {path}. {VDVAE.advice}")
    return choices.seen.weights[name]
