"""Artifacts on disk: keys, manifests, atomic writes and locks. Knows no stage."""
