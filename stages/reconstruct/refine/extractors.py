"""The CLIP features that each generator is steered by. They differ, so neither can use the other's."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer, CLIPVisionModelWithProjection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from stages.reconstruct.refine.loading import Loader
from stages.reconstruct.refine.settings import VERSATILE


class ImageExtractor:
    """Versatile Diffusion takes every token, scaled by the first. IP-Adapter takes the one embedding, unscaled."""

    def __init__(self, generator: str, loader: Loader) -> None:
        self._tokens = generator == VERSATILE
        self.encoder = loader.network(CLIPVisionModelWithProjection, "image_encoder").to(loader.device)
        self._size = self.encoder.config.image_size

    @torch.inference_mode()
    def _encode(self, pictures: np.ndarray) -> Tensor:
        pixels = torch.from_numpy((pictures - OPENAI_CLIP_MEAN) / OPENAI_CLIP_STD).permute(0, 3, 1, 2)
        found = self.encoder(pixels.to(self.encoder.dtype).to(self.encoder.device))
        if not self._tokens:
            return found.image_embeds[:, None]
        tokens = self.encoder.visual_projection(self.encoder.vision_model.post_layernorm(found.last_hidden_state))
        return tokens / tokens[:, :1].norm(dim=-1, keepdim=True)

    def __call__(self, pictures: Iterable[np.ndarray]) -> Tensor:
        """(pictures, tokens, width), from bytes of any size."""
        square = (Image.fromarray(each).resize((self._size,) * 2, Image.Resampling.BICUBIC) for each in pictures)
        return self._encode(np.stack([np.asarray(each) for each in square]) / 255)

    def of_grey(self) -> Tensor:
        return self._encode(np.full((1, self._size, self._size, 3), 0.5))


class TextExtractor:
    """Versatile Diffusion takes projected tokens, scaled by the pooled one. Stable Diffusion takes them as they are."""

    def __init__(self, generator: str, loader: Loader) -> None:
        self._projected = generator == VERSATILE
        kind = CLIPTextModelWithProjection if self._projected else CLIPTextModel
        self.encoder = loader.network(kind, "text_encoder").to(loader.device)
        self.tokenizer = loader.plain(CLIPTokenizer, "tokenizer")

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> Tensor:
        length = self.encoder.config.max_position_embeddings
        ids = self.tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        found = self.encoder(ids.input_ids.to(self.encoder.device))
        if not self._projected:
            return found.last_hidden_state
        return self.encoder.text_projection(found.last_hidden_state) / found.text_embeds.norm(dim=-1)[:, None, None]

    def __call__(self, captions: Iterable[Sequence[str]]) -> Tensor:
        """(pictures, tokens, width): the mean over each picture's captions, or the empty text's if it has none."""
        groups = [[str(text) for text in texts if text.strip()] or [""] for texts in captions]
        tokens = self._encode([text for group in groups for text in group])
        return torch.stack([each.mean(0) for each in tokens.split([len(group) for group in groups])])
