"""The digests that stand for picture files in keys."""

from collections.abc import Mapping
from pathlib import Path

from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace

MAY_BE_DEEP = (".tif", ".tiff", ".png")
VERSION = 1  # raise it when a deep grey picture would now be read otherwise


def picture_digests(workspace: Workspace, files: Mapping[str, str | Path]) -> dict[str, str]:
    """Return each file's, but another where its scale is worked out, so that what was made of it before is stale."""
    digests = workspace.digests.of(files)
    paths = {digests[name]: path for name, path in files.items() if str(path).lower().endswith(MAY_BE_DEEP)}

    def look() -> list[str]:
        from stages.datasets.pictures import is_rescaled  # a rerun with nothing to do needs no Pillow

        return [digest for digest, path in paths.items() if is_rescaled(path)]

    rescaled = set(workspace.notes.recall(["rescaled", VERSION, sorted(paths)], look) if paths else ())
    return {name: digest_of_value([each, VERSION]) if each in rescaled else each for name, each in digests.items()}
