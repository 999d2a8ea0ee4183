"""Pretrained weights: where they are published, and how a file of them is read."""
