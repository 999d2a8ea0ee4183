"""Tiny random models of the real classes, saved as their repositories lay them out."""

import string

import torch
from diffusers import AutoencoderKL, DDIMScheduler, PNDMScheduler, UNet2DConditionModel
from diffusers.pipelines.deprecated.versatile_diffusion.modeling_text_unet import UNetFlatConditionModel
from safetensors.torch import save_file
from transformers import (
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTextModelWithProjection,
    CLIPTokenizer,
    CLIPVisionConfig,
    CLIPVisionModelWithProjection,
)

WIDTH = 16
CLIP = {
    "hidden_size": WIDTH,
    "projection_dim": WIDTH,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
BLOCKS = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}
NOISE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


def _unet(kind, ending):
    return kind(
        sample_size=16,
        down_block_types=(f"DownBlock{ending}", f"CrossAttnDownBlock{ending}"),
        up_block_types=(f"CrossAttnUpBlock{ending}", f"UpBlock{ending}"),
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
        **BLOCKS,
    )


def _shared(text_kind):
    words = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {word: number for number, word in enumerate([*words, "<|startoftext|>", "<|endoftext|>"])}
    text = CLIPTextConfig(vocab_size=54, bos_token_id=52, eos_token_id=53, **CLIP)
    coders = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return {
        "tokenizer": CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        "text_encoder": text_kind(text),
        "vae": AutoencoderKL(**coders, **BLOCKS),
    }


def _adapter(unet):
    tensors = {
        "image_proj.proj.weight": torch.randn(4 * WIDTH, WIDTH),
        "image_proj.proj.bias": torch.randn(4 * WIDTH),
        "image_proj.norm.weight": torch.ones(WIDTH),
        "image_proj.norm.bias": torch.zeros(WIDTH),
    }
    for number in range(1, len(unet.attn_processors), 2):
        tensors |= {f"ip_adapter.{number}.to_{part}_ip.weight": torch.randn(8, WIDTH) for part in "kv"}
    return tensors


def save_generators(root):
    """Writes the folders versatile, stable and adapter."""
    torch.manual_seed(0)
    vision = CLIPVisionModelWithProjection(CLIPVisionConfig(image_size=32, patch_size=2, **CLIP))  # 257 tokens
    unet = _unet(UNet2DConditionModel, "2D")
    folders = {
        "versatile": _shared(CLIPTextModelWithProjection)
        | {"image_encoder": vision, "image_unet": unet, "scheduler": DDIMScheduler(clip_sample=False, **NOISE)},
        "stable": _shared(CLIPTextModel) | {"unet": unet, "scheduler": PNDMScheduler(**NOISE)},
        "adapter": {"models/image_encoder": vision},
    }
    for folder, parts in folders.items():
        for name, part in parts.items():
            part.save_pretrained(root / folder / name)
    _unet(UNetFlatConditionModel, "Flat").save_pretrained(root / "versatile/text_unet", safe_serialization=False)
    save_file(_adapter(unet), root / "adapter/models/ip-adapter_sd15.safetensors")
