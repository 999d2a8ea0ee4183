"""Artifacts on disk: keys, manifests, atomic writes and locks. Knows no stage."""

from pathlib import Path

DEFAULT_WORKSPACE, WORKSPACE_VARIABLE = Path("caia-workspace"), "CAIA_WORKSPACE"
CONFIG, CHOICES = "caia.toml", "choices.json"
