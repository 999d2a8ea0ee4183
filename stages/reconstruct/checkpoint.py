"""Where the VDVAE checkpoint is published."""

from stages.weights.published import Published

ADDRESS = "https://openaipublic.blob.core.windows.net/very-deep-vaes-assets/vdvae-assets-2/"
FILE = "imagenet64-iter-1600000-model-ema.th"
VDVAE = Published("VDVAE", "reconstruct encode", "", "", FILE, "", authors_copy=ADDRESS + FILE)
