"""Reads a refined artifact."""

from pathlib import Path

from stages.reconstruct.files import write_pictures
from stages.reconstruct.prepare.artifact import open_pictures
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact
from stages.workspace.outputs import Outputs
from stages.workspace.store import Workspace


def export_refined(workspace: Workspace, refined: Artifact, out: Path, outputs: Outputs) -> dict[str, str]:
    """Its folders can sit beside those of the first pictures."""
    sets = {f"refined_{name}": read_array(refined.path, name) for name in refined.info["sets"]}
    seen = open_pictures(workspace.get(refined.manifest.inputs["prepared"]), "test", "large")[:]
    return write_pictures(out, {"seen": seen} | sets, refined.manifest.inputs["redrawn"], outputs)
