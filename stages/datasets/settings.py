"""Where a data set is, and which part of it to read."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from stages.settings import Settings, Subjects, one_of, words

RELEASES = ("raw", "authors-17", "authors-63", "nice", "ubp")
Release = Annotated[str, one_of(RELEASES, atm="nice")]
Dataset = Annotated[str, one_of(["things-eeg"], **{"things-eeg2": "things-eeg"})]


class SourceSettings(Settings):
    dataset: Dataset = "things-eeg"
    source: Path | None = Field(None, description="Folder of recordings. By default ./data/DATASET.")
    images: Path | None = Field(
        None, description="Folder with training_images and test_images, if it is not inside the source."
    )
    subject: Subjects = Field((), description="Subjects, as 3, 03 or sub-03. By default all.")
    release: Release | None = Field(
        None, description=f"Which release to read if the source holds several: {', '.join(RELEASES)}."
    )
    day: Annotated[tuple[PositiveInt, ...], BeforeValidator(lambda value: sorted(set(words(value))))] = Field(
        (), description="Recording days (the ses-NN folders). By default all."
    )
    concepts: PositiveInt | None = Field(None, description="Use only the first N training concepts.")
    skip_missing_images: bool = Field(False, description="Leave out trials whose picture file is missing.")

    @property
    def folder(self) -> Path:
        return (self.source or Path("data", self.dataset)).expanduser().resolve()
