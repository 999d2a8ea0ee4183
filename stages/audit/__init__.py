"""Checks that a trained model's score was earned."""
