"""Blur pairs to features of a frozen image network."""
