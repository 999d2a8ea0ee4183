"""Epochs and features to a trained decoder."""
