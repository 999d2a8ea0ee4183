"""What to tell a user whose command ran out of memory."""

from collections.abc import Collection, Iterator

from stages.errors import exhausted_memory
from stages.features.backbones import CLIP_RN50
from stages.workspace.artifact import Step

Remedy = tuple[str, str, str]  # what to use, the command that sets it, and its option there

SMALLER_EPOCHS = [("fewer channels", "preprocess", "--channels"), ("a shorter window", "preprocess", "--tmax")]
# Whatever these commands were doing, their own input is all that can change.
OF_COMMANDS: dict[str, list[Remedy]] = {
    "decode": [("fewer pictures", "decode", "--gallery")],
    "live": [("fewer pictures", "live", "--gallery")],
    "simulate": [("fewer pictures", "simulate", "--images")],
}


def _for_training(step: Step) -> Iterator[Remedy]:
    settings = step.settings
    if settings["blend"] == "pixels":  # its batches pass in chunks, whatever their size
        if settings["image_network"] != "small":
            yield "the small image network", "train", "--image-network"
        yield "cached features", "train", "--blend"
        return
    if settings.get("decoder") != "linear" and settings["encoder"] != "ridge":
        yield "a smaller batch", "train", "--batch-size"
    if settings["loso"] or settings["joint"]:
        yield "fewer subjects", "preprocess", "--subject"
    yield from SMALLER_EPOCHS


def _for_step(step: Step) -> list[Remedy]:
    match step.stage, step.settings:
        case (("model" | "shared"), _):
            return list(_for_training(step))
        case "epochs", _:
            return [*SMALLER_EPOCHS, ("a lower rate", "preprocess", "--sfreq")]
        case "saliency", {"backend": "u2net"}:
            return [("a back end without a network", "saliency", "--backend")]
        case "features", {"backbone": backbone} if backbone != CLIP_RN50:
            return [("a smaller network", "features", "--backbone")]
        case (("basis" | "latents" | "filtered" | "redrawn"), {"model": "pca"}):
            return [("fewer components", "reconstruct encode", "--components")]
        case (("latents" | "filtered" | "redrawn"), _):
            return [("fewer layers", "reconstruct encode", "--layers")]
        case "filter", _:
            return [("fewer rows for the gains", "reconstruct fit", "--filter-rows")]
        case (("prepared" | "fit" | "predicted"), _):
            return [("for NSD a smaller region", "reconstruct prepare", "--roi")]
    return []


def memory_advice(error: BaseException, command: str, options: Collection[str]) -> str:
    """Return one line that names what would help. It names only those options that the running command has."""
    device, step = exhausted_memory(error) or "cpu", getattr(error, "step", None)
    remedies = []
    for what, home, option in OF_COMMANDS.get(command) or (_for_step(step) if step else []):
        if command == "sweep":
            where = f"the setting {home}.{option[2:].replace('-', '_')}"
        elif option in options and command in (home, "reconstruct run"):
            where = option
        else:
            where = f"in 'caia {home}'"
        remedies.append(f"{what} ({where})")
    if device != "cpu" and "--device" in options:
        remedies.append("the processor (--device cpu)")
    elif device == "cuda":
        remedies.append("the processor (set CUDA_VISIBLE_DEVICES=-1)")
    place = {"cpu": "", "cuda": " on the CUDA card", "mps": " on the MPS device"}[device]
    during = f" while building {step.title}" if step else ""
    remedies.append(f"a {'machine' if device == 'cpu' else 'GPU'} with more memory")
    return (
        f"Out of memory{place}{during}. Close other programs, or use {', or '.join(remedies)}. Finished work is kept."
    )
