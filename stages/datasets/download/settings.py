"""What to download, and where to put it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, HttpUrl, model_validator

from stages.datasets.download.catalog import CATALOG, Release
from stages.datasets.settings import SubjectsOfDataset
from stages.settings import Settings, one_of

RELEASES = "; ".join(f"{dataset}: {', '.join(names)}" for dataset, names in CATALOG.items() if len(names) > 1)


class DownloadSettings(Settings):
    dataset: Annotated[str, one_of(CATALOG, **{"things-eeg2": "things-eeg"})]
    subject: SubjectsOfDataset = Field(
        (), description="Subjects, as 3, 03 or sub-03. By default all, once you confirm."
    )
    release: str | None = Field(None, description=f"Which release, by default the first of these. {RELEASES}.")
    source: Path | None = Field(None, description="Folder to fill. By default ./data/DATASET.")
    images: Path | None = Field(None, description="Folder for the pictures. By default where preprocess looks.")
    only: Annotated[str, one_of(["recordings", "pictures"])] | None = Field(
        None, description="Fetch only the recordings or only the pictures."
    )
    mirror: HttpUrl | None = None

    @model_validator(mode="after")
    def _release_exists(self) -> Self:
        if self.release_name not in CATALOG[self.dataset]:
            known = ", ".join(CATALOG[self.dataset])
            raise ValueError(f"release cannot be '{self.release}': for {self.dataset}, choose from {known}")
        return self

    @property
    def release_name(self) -> str:
        releases = CATALOG[self.dataset]
        name = (self.release or next(iter(releases))).lower().replace("_", "-")
        return "nice" if name == "atm" and name not in releases else name

    @property
    def chosen(self) -> Release:
        return CATALOG[self.dataset][self.release_name]

    @property
    def folder(self) -> Path:
        return (self.source or Path("data", self.dataset)).expanduser().resolve()

    @property
    def picture_folder(self) -> Path:
        return (self.images or self.folder / self.chosen.picture_folder).expanduser().resolve()
