"""Settings as users write them in TOML: a section for each stage."""

import tomllib
from collections.abc import Callable, Mapping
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
PATH_SETTINGS = ("source", "images", "table", "weights", "adapter")

Values = dict[str, Any]


def with_paths(values: Mapping[str, Any], convert: Callable[[Path], Path | str]) -> Values:
    paths = {name: values[name] for name in PATH_SETTINGS if isinstance(values.get(name), str | Path)}
    return {**values, **{name: convert(Path(path).expanduser()) for name, path in paths.items()}}


def read_toml(path: Path) -> Values:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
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
        sections[name] = with_paths(values, lambda given: followed(folder / given))
    return sections


def read_config(path: Path) -> dict[str, Values]:
    sections = read_sections(read_toml(path), path.parent, f"{path}: ")
    for name, values in sections.items():
        SECTIONS[name].check_each(values, f"{path} [{name}]: ")
    return sections
