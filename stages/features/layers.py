"""Turns the layers that a user names into those of one backbone."""

from collections.abc import Sequence

from stages.errors import CaiaError
from stages.features.backbones import Backbone

FINAL = "final"


def _aliases(inner: list[str]) -> dict[str, list[str]]:
    if inner[0].startswith("stage"):
        middle, several = inner[-2:][:1], inner[-3:-1] or inner
    else:
        several = [inner[max(0, len(inner) * sixths // 6 - 1)] for sixths in (2, 3, 4)]
        middle = several[1:2]
    numbered = {prefix + name[len("stage") :]: [name] for name in inner for prefix in ("", "layer")}
    return numbered | {"middle": middle, "several": several}


def layers_of(backbone: Backbone, names: Sequence[str]) -> tuple[str, ...]:
    """Each layer once, in the network's order, so that every spelling gives the same key."""
    inner = [name for name in backbone.widths if name != FINAL]
    meanings = {name: [name] for name in backbone.widths} | (_aliases(inner) if inner else {})
    for name in names:
        if name not in meanings:
            known = f"{inner[0]} to {inner[-1]}, middle, several or {FINAL}" if inner else FINAL
            raise CaiaError(f"layer cannot be '{name}' in {backbone.name}: choose from {known}.")
    return tuple(layer for layer in backbone.widths if any(layer in meanings[name] for name in names))
