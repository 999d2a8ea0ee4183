"""Paired differences between methods."""
