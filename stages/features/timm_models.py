"""Any timm model, named timm:NAME or timm:NAME.TAG."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import timm
from torch import Tensor, nn

from stages.errors import CaiaError, suggest
from stages.features.backbones import TIMM


class _Reached(Exception):
    """Ends a forward pass at the last layer that is wanted."""


def _hooked_maps(model: Any, pixels: Tensor, indices: list[int] | None) -> list[Tensor]:
    """For the older families, such as DenseNet and Inception, which have no `forward_intermediates`."""
    names, maps = [model.feature_info[at]["module"] for at in indices or range(len(model.feature_info))], []

    def keep(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
        maps.append(output.clone())  # the next layer may work in place
        if len(maps) == len(names):
            raise _Reached

    with ExitStack() as hooks, suppress(_Reached):
        for name in names:
            hooks.enter_context(model.get_submodule(name).register_forward_hook(keep))
        model(pixels)
    return maps


class TimmModel:
    library, prefix = "timm", ""

    def __init__(self, name: str) -> None:
        self._model = name.removeprefix(TIMM)
        family = self._model.partition(".")[0]
        if family not in timm.list_models():
            raise CaiaError(
                f"timm has no model '{family}'.{suggest(family, timm.list_models())} timm.list_pretrained() names them."
            )
        self.variants = [TIMM + model for model in timm.list_pretrained(f"{family}.*")]
        try:
            trained = timm.get_pretrained_cfg(self._model) or timm.models.PretrainedCfg()
        except RuntimeError:
            raise CaiaError(f"There is no {name}. Choose from: {', '.join(self.variants) or TIMM + family}.") from None
        self.name = TIMM + family + (f".{trained.tag}" if trained.tag else "")
        self.size, self.mean, self.spread = trained.input_size[-1], trained.mean, trained.std
        self.repository, self.files = trained.hf_hub_id or "", ["model.safetensors", "pytorch_model.bin"]

    def build(self, state: Mapping[str, Tensor] | None) -> nn.Module:
        # Given the tensors, timm converts other publishers' names for them, and insists that all are there.
        return timm.create_model(self._model, state is not None, pretrained_cfg_overlay={"state_dict": state})

    def maps(self, model: Any, pixels: Tensor, indices: list[int] | None) -> list[Tensor]:
        if not hasattr(model, "forward_intermediates"):
            return _hooked_maps(model, pixels, indices)
        return model.forward_intermediates(pixels, indices=indices, stop_early=True, intermediates_only=True)

    def embedding(self, model: Any, pixels: Tensor) -> Tensor:
        return model.forward_head(model.forward_features(pixels), pre_logits=True)
