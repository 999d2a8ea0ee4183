"""The second stage: predicted CLIP features guide a diffusion model from the first picture to a sharp one."""
