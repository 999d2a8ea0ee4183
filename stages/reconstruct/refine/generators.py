"""Diffusion from a first picture, steered by predicted features. One picture at a time, so none affects another."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.models import DualTransformer2DModel
from PIL import Image
from torch import Tensor

from stages.errors import CaiaError
from stages.reconstruct.refine.extractors import ImageExtractor, TextExtractor
from stages.reconstruct.refine.loading import Loader, reading
from stages.reconstruct.refine.settings import IP_ADAPTER, VERSATILE, RefineSettings


class Generator(ABC):
    pipeline: Any
    unet: Any

    def __init__(self, settings: RefineSettings, loader: Loader) -> None:
        self.settings, self._loader = settings, loader
        self.text = TextExtractor(settings.generator, loader)
        self.no_text = self.text([[]])

    @property
    def size(self) -> int:
        return self.unet.config.sample_size * self.pipeline.vae_scale_factor

    @abstractmethod
    def _paint(self, first: Image.Image, image: Tensor, text: Tensor, noise: torch.Generator) -> Tensor:
        """(1, 3, size, size) in 0..1."""

    @torch.inference_mode()
    def __call__(self, first: np.ndarray, image: np.ndarray, text: np.ndarray | None, seed: int) -> np.ndarray:
        """Bytes in and out. The features are (tokens, width)."""

        def batch(features: np.ndarray) -> Tensor:
            return torch.from_numpy(features[None]).to(self._loader.device, self._loader.dtype)

        start = Image.fromarray(first).resize((self.size, self.size), Image.Resampling.BICUBIC)
        noise = torch.Generator().manual_seed(seed)  # on the CPU, whatever the device
        painted = self._paint(start, batch(image), self.no_text if text is None else batch(text), noise)[0]
        if not painted.isfinite().all():
            raise CaiaError("Diffusion gave NaN pixels. Check the weights, lower --guidance, or use --device cpu.")
        return (painted.float() * 255).round().byte().permute(1, 2, 0).cpu().numpy()


def _without_mask(_: object, arguments: tuple, options: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """diffusers' U-Net passes a mask, always None here, that its deprecated dual attention does not accept."""
    return arguments, {name: value for name, value in options.items() if name != "encoder_attention_mask"}


class Versatile(Generator):
    """diffusers' pipeline takes neither features nor a first picture, so the loop is here."""

    def __init__(self, settings: RefineSettings, loader: Loader) -> None:
        from diffusers import VersatileDiffusionDualGuidedPipeline
        from diffusers.pipelines.deprecated.versatile_diffusion.modeling_text_unet import UNetFlatConditionModel

        super().__init__(settings, loader)
        self._no_image = ImageExtractor(VERSATILE, loader).of_grey()
        self.pipeline = VersatileDiffusionDualGuidedPipeline(
            tokenizer=self.text.tokenizer,
            image_feature_extractor=None,
            text_encoder=self.text.encoder,
            image_encoder=None,
            image_unet=loader.network(UNet2DConditionModel, "image_unet"),
            text_unet=loader.network(UNetFlatConditionModel, "text_unet"),
            vae=loader.network(AutoencoderKL, "vae"),
            scheduler=loader.scheduler(),
        )
        self.pipeline.remove_unused_weights()
        self.pipeline.set_transformer_params(settings.text_mix, ("text", "image"))
        self.unet = self.pipeline.to(loader.device).image_unet.eval()
        for module in self.unet.modules():
            if isinstance(module, DualTransformer2DModel):
                module.register_forward_pre_hook(_without_mask, with_kwargs=True)

    def denoise(self, latents: Tensor, timesteps: Tensor, image: Tensor, text: Tensor) -> Tensor:
        pipeline, vae = self.pipeline, self.pipeline.vae
        context = torch.cat([torch.cat([self.no_text, self._no_image], 1), torch.cat([text, image], 1)])
        for timestep in timesteps:
            plain, steered = self.unet(latents.repeat(2, 1, 1, 1), timestep, context).sample.chunk(2)
            noise = plain + self.settings.guidance * (steered - plain)
            latents = pipeline.scheduler.step(noise, timestep, latents).prev_sample
        return pipeline.image_processor.postprocess(vae.decode(latents / vae.config.scaling_factor).sample, "pt")

    def _paint(self, first: Image.Image, image: Tensor, text: Tensor, noise: torch.Generator) -> Tensor:
        vae, scheduler, settings = self.pipeline.vae, self.pipeline.scheduler, self.settings
        scheduler.set_timesteps(settings.steps, device=image.device)
        timesteps = scheduler.timesteps[-int(settings.steps * settings.strength) :]
        pixels = self.pipeline.image_processor.preprocess(first).to(image)
        latents = vae.encode(pixels).latent_dist.sample(noise) * vae.config.scaling_factor
        noisy = scheduler.add_noise(latents, torch.randn(latents.shape, generator=noise).to(latents), timesteps[:1])
        return self.denoise(noisy, timesteps, image, text)


class Adapted(Generator):
    """Stable Diffusion's image-to-image pipeline, with an IP-Adapter for the image embedding."""

    def __init__(self, settings: RefineSettings, loader: Loader) -> None:
        from diffusers import StableDiffusionImg2ImgPipeline

        super().__init__(settings, loader)
        self.pipeline = StableDiffusionImg2ImgPipeline(
            vae=loader.network(AutoencoderKL, "vae"),
            text_encoder=self.text.encoder,
            tokenizer=self.text.tokenizer,
            unet=loader.network(UNet2DConditionModel, "unet"),
            scheduler=loader.scheduler(),
            safety_checker=None,  # it blacks pictures out, which would pass for a bad reconstruction
            feature_extractor=None,
            requires_safety_checker=False,
        )
        adapter = loader.parts["models"][0]
        with reading(adapter):
            self.pipeline.load_ip_adapter(str(adapter.parent), "", adapter.name, None, local_files_only=True)
        self.pipeline.set_ip_adapter_scale(1 - settings.text_mix)
        self.pipeline.set_progress_bar_config(disable=True)
        self.unet = self.pipeline.to(loader.device).unet

    def _paint(self, first: Image.Image, image: Tensor, text: Tensor, noise: torch.Generator) -> Tensor:
        settings = self.settings
        return self.pipeline(
            image=first,
            prompt_embeds=text,
            negative_prompt_embeds=self.no_text,
            ip_adapter_image_embeds=[torch.cat([torch.zeros_like(image), image]) if settings.guidance > 1 else image],
            strength=settings.strength,
            num_inference_steps=settings.steps,
            guidance_scale=settings.guidance,
            generator=noise,
            output_type="pt",
        ).images


GENERATORS: dict[str, type[Generator]] = {VERSATILE: Versatile, IP_ADAPTER: Adapted}
