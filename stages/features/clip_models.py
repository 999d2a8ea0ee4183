"""The image tower of any OpenCLIP model, named MODEL/TAG."""

from collections.abc import Mapping
from typing import Any

import open_clip
from open_clip.model import _build_vision_tower  # no public call leaves out the text tower
from torch import Tensor, nn

from stages.errors import CaiaError, suggest


class ClipModel:
    library, prefix = "OpenCLIP", "visual."

    def __init__(self, name: str) -> None:
        typed, _, tag = name.partition("/")
        models = [model for model in open_clip.list_models() if "vision_cfg" in open_clip.get_model_config(model)]
        model = next((model for model in models if model.lower() == typed.lower()), None)
        if model is None:
            raise CaiaError(
                f"OpenCLIP has no model '{typed}'.{suggest(typed, models)} "
                "Give --backbone as MODEL/TAG from open_clip.list_pretrained(), or as timm:NAME."
            )
        tags, tag = open_clip.list_pretrained_tags_by_model(model), tag.lower().replace("-", "_")
        self.variants = [f"{model}/{tag}" for tag in tags]
        if tag and tag not in tags:
            raise CaiaError(f"{model} has no weights '{tag}'. Choose from: {', '.join(self.variants) or 'none'}.")
        trained, self._config = open_clip.get_pretrained_cfg(model, tag), open_clip.get_model_config(model)
        # The weights decide the activation: OpenAI's need QuickGELU, whether or not the name says so.
        self._quick_gelu = bool(trained.get("quick_gelu") or self._config.get("quick_gelu"))
        self.name = f"{model.removesuffix('-quickgelu')}/{tag}" if tag else model
        self.size = self._config["vision_cfg"].get("image_size", 224)
        self.mean = trained.get("mean", open_clip.OPENAI_DATASET_MEAN)
        self.spread = trained.get("std", open_clip.OPENAI_DATASET_STD)
        self.repository, _, file = trained.get("hf_hub", "").rpartition("/")
        self.files = [file] if file else ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"]

    def build(self, state: Mapping[str, Tensor] | None) -> nn.Module:
        vision = self._config["vision_cfg"] | {"timm_model_pretrained": False}
        tower = _build_vision_tower(self._config["embed_dim"], vision, self._quick_gelu)
        if state is not None:
            tower.load_state_dict(state)
        return tower

    def maps(self, tower: Any, pixels: Tensor, indices: list[int] | None) -> list[Tensor]:
        found = tower.forward_intermediates(pixels, indices=indices, stop_early=True, intermediates_only=True)
        return found["image_intermediates"]

    def embedding(self, tower: Any, pixels: Tensor) -> Tensor:
        found = tower(pixels)  # captioning models add their tokens
        return found["pooled"] if isinstance(found, dict) else found[0] if isinstance(found, tuple) else found
