"""Recordings to whitened, averaged epochs."""
