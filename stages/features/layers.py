"""Turns the layers that a user names into those of one backbone."""

from collections.abc import Sequence

from stages.errors import CaiaError
from stages.features.backbones import Backbone

FINAL = "final"
COLOUR = "colour"  # the picture's own red, green and blue, kept like a layer


def _aliases(inner: list[str]) -> dict[str, list[str]]:
    if inner[0].startswith("stage"):
        middle, several = inner[-2:][:1], inner[-3:-1] or inner
        depths = inner[-4:-1] or inner
    else:
        sixth = [inner[max(0, len(inner) * sixths // 6 - 1)] for sixths in range(6)]
        middle, several, depths = sixth[3:4], sixth[2:5], sixth[1::2]
    numbered = {prefix + name[len("stage") :]: [name] for name in inner for prefix in ("", "layer")}
    return numbered | {"middle": middle, "several": several, "depths": [COLOUR, *depths]}


def widths_of(backbone: Backbone) -> dict[str, int]:
    return {COLOUR: 3} | backbone.widths


def layers_of(backbone: Backbone, names: Sequence[str]) -> tuple[str, ...]:
    """Each layer once, in the network's order, so that every spelling gives the same key."""
    inner = [name for name in backbone.widths if name != FINAL]
    meanings = {name: [name] for name in widths_of(backbone)} | {"color": [COLOUR], "depths": [COLOUR, FINAL]}
    meanings |= _aliases(inner) if inner else {}
    for name in names:
        if name not in meanings:
            known = f"{inner[0]} to {inner[-1]}, middle, several, depths, {COLOUR} or {FINAL}" if inner else FINAL
            raise CaiaError(f"layer cannot be '{name}' in {backbone.name}: choose from {known}.")
    layers = tuple(layer for layer in widths_of(backbone) if any(layer in meanings[name] for name in names))
    if layers == (COLOUR,):
        raise CaiaError(f"--layer {COLOUR} goes with a layer of the network. Add one, such as middle.")
    return layers
