"""Settings as users write them in TOML: a section for each stage."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.datasets.settings import followed
from stages.errors import CaiaError, suggest
from stages.features.settings import FeatureSettings
from stages.preprocess.settings import PreprocessSettings
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.reconstruct.refine.settings import RefineSettings
from stages.reconstruct.settings import EncodeSettings, FitSettings
from stages.saliency.settings import SaliencySettings
from stages.settings import Settings
from stages.train.settings import TrainSettings

SECTIONS: dict[str, type[Settings]] = {
    "preprocess": PreprocessSettings,
    "saliency": SaliencySettings,
    "features": FeatureSettings,
    "train": TrainSettings,
    "prepare": PrepareSettings,
    "encode": EncodeSettings,
    "fit": FitSettings,
    "refine": RefineSettings,
}
IDENTIFYING, REDRAWING = ("preprocess", "saliency", "features", "train"), ("prepare", "encode", "fit", "refine")
MOST_TOML_BYTES = 1 << 20
PATH_SETTINGS = ("source", "images", "table", "weights", "adapter")

Values = dict[str, Any]


def with_paths(values: Mapping[str, Any], convert: Callable[[Path], Path | str]) -> Values:
    paths = {name: values[name] for name in PATH_SETTINGS if isinstance(values.get(name), str | Path)}
    converted = dict(values)
    for name, path in paths.items():
        try:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                Path(path).stat()  # the system knows which names it cannot have
            converted[name] = convert(Path(path).expanduser())
        except (OSError, ValueError, RuntimeError):
            raise CaiaError(f"{name} cannot be {str(path)[:200]!r}, which is no usable path. Correct it.") from None
    return converted


def read_toml(path: Path) -> Values:
    if path.stat().st_size > MOST_TOML_BYTES:
        raise CaiaError(f"{path} is larger than {MOST_TOML_BYTES >> 20} MB, so it holds no settings. Check the name.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise CaiaError(
            f"{path} is not TOML in UTF-8: {error}. Put text in quotes, and Windows paths in 'single' ones."
        ) from None


def read_sections(written: Mapping[str, Any], folder: Path, where: str) -> dict[str, Values]:
    """Each stage's settings, with names spelt one way and paths taken from `folder`."""
    sections = {}
    for name, values in written.items():
        if name not in SECTIONS or not isinstance(values, dict):
            known = ", ".join(f"[{section}]" for section in SECTIONS)
            raise CaiaError(f"{where}Unknown section '{name}'.{suggest(name, SECTIONS)} Put settings under {known}.")
        values = {key.replace("-", "_"): value for key, value in values.items()}
        if name == "preprocess" and values.keys() & {"folds", "fold"}:  # the plan sets them, for each fold's epochs
            raise CaiaError(f"{where}[preprocess] takes no folds. Set train.folds, which runs every fold.")
        sections[name] = with_paths(values, lambda given: followed(folder / given))
    return sections


def read_config(path: Path) -> dict[str, Values]:
    sections = read_sections(read_toml(path), path.parent, f"{path}: ")
    for name, values in sections.items():
        SECTIONS[name].check_each(values, f"{path} [{name}]: ")
    return sections
