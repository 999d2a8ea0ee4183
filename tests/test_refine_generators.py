"""Features and pictures, against what diffusers' own pipelines make of the same picture and caption."""

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, StableDiffusionImg2ImgPipeline, VersatileDiffusionDualGuidedPipeline
from pictured import scenes
from PIL import Image
from tiny_diffusion import save_generators
from transformers import CLIPImageProcessor, CLIPVisionModelWithProjection

from stages.reconstruct.refine.extractors import ImageExtractor
from stages.reconstruct.refine.generators import GENERATORS
from stages.reconstruct.refine.loading import Loader
from stages.reconstruct.refine.settings import RefineSettings
from stages.reconstruct.refine.sources import locate

FIRST, SEEN = scenes(2)
CAPTION = "a red bus"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("generators")
    save_generators(root)
    return root


def ours(**options):
    settings = RefineSettings(steps=4, **options)
    loader = Loader(locate(settings), "cpu")
    generate, extract = GENERATORS[settings.generator](settings, loader), ImageExtractor(settings.generator, loader)
    return generate, extract, extract([SEEN]), generate.text([[CAPTION, ""]])


@torch.inference_mode()
def test_versatile_diffusion_equals_the_dual_guided_pipeline(models):
    generate, extract, image, text = ours(weights=models / "versatile")
    assert (image.shape[1], text.shape[1]) == (257, 77)
    # Its mid-grey is in 0..1, so the picture must be too.
    processor = CLIPImageProcessor(do_rescale=False, do_resize=False, crop_size=32)
    parts = generate.pipeline.components | {"image_encoder": extract.encoder, "image_feature_extractor": processor}
    theirs, latents = VersatileDiffusionDualGuidedPipeline(**parts), torch.randn(1, 4, 16, 16)
    generate.pipeline.scheduler.set_timesteps(4)
    found = generate.denoise(latents, generate.pipeline.scheduler.timesteps, image, text)
    wanted = theirs(CAPTION, [SEEN / 255], 0.4, num_inference_steps=4, latents=latents, output_type="pt").images
    assert torch.allclose(found, wanted, atol=1e-3)
    assert not torch.allclose(generate.denoise(latents, theirs.scheduler.timesteps, -image, text), wanted, atol=1e-2)


@torch.inference_mode()
def test_versatile_diffusion_starts_from_the_first_picture_as_image_to_image_does(models, monkeypatch):
    generate, _, image, text = ours(weights=models / "versatile", strength=0.5)
    started = []
    monkeypatch.setattr(generate, "denoise", lambda *given: started.extend(given) or torch.zeros(1, 3, 32, 32))
    generate(FIRST, image[0].numpy(), text[0].numpy(), 3)
    pixels, noise = generate.pipeline.image_processor.preprocess(Image.fromarray(FIRST)), torch.manual_seed(3)
    prepare = StableDiffusionImg2ImgPipeline.prepare_latents
    assert started[1].tolist() == [251, 1]
    assert torch.allclose(started[0], prepare(generate.pipeline, pixels, started[1][:1], 1, 1, None, "cpu", noise))


@pytest.mark.parametrize("guidance", [1, 7.5])
def test_the_adapter_route_equals_its_pipeline_given_the_picture_and_caption(models, guidance):
    folders = {"weights": models / "stable", "adapter": models / "adapter"}
    generate, _, image, text = ours(generator="ip-adapter", guidance=guidance, **folders)
    parts = generate.pipeline.components | {
        "image_encoder": CLIPVisionModelWithProjection.from_pretrained(models / "adapter/models/image_encoder"),
        "feature_extractor": CLIPImageProcessor(size=32, crop_size=32),
    }
    assert isinstance(parts["scheduler"], DDIMScheduler)
    options = {"strength": 0.75, "num_inference_steps": 4, "guidance_scale": guidance}
    wanted = StableDiffusionImg2ImgPipeline(**parts)(
        CAPTION,
        Image.fromarray(FIRST),
        ip_adapter_image=Image.fromarray(SEEN),
        generator=torch.manual_seed(3),
        **options,
    ).images[0]
    for sign, equal in ((1, True), (-1, False)):
        found = generate(FIRST, sign * image[0].numpy(), text[0].numpy(), 3)
        assert (np.abs(found.astype(int) - wanted).max() <= 1) == equal
