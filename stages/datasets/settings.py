"""Where a data set is, and how to read it."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stages.datasets import DATASETS
from stages.datasets.channels import ChannelNames
from stages.settings import Settings, Subjects, choose, names, one_of, phrases, words

DATASET_NAMES = tuple(DATASETS)
RELEASES = {"things-eeg": ("raw", "authors-17", "authors-63", "nice", "ubp"), "things-meg": ("authors", "atm", "ubp")}
RELEASE_ALIASES = {"things-eeg": {"atm": "nice"}, "things-meg": {"fif": "authors"}}
ROLES = ("image", "onset", "sample", "trial", "code", "concept", "split", "recording", "subject", "day", "run")
Dataset = Annotated[str, one_of(DATASET_NAMES, **{"things-eeg2": "things-eeg"})]

# These say where the data are. The files' content, not their place, goes into keys.
PLACES = {"source", "images", "table", "subject", "release"}
ALIGNED = ("things-eeg1", "bids", "custom")  # their tables are aligned with their events
ONLY_FOR = {
    **dict.fromkeys(["table", "array_rate", "array_start", "array_channels"], ("custom",)),
    **dict.fromkeys(["columns", "sensors", "concept_by", "test_concepts", "split_seed"], ("bids", "custom")),
    **dict.fromkeys(["onset_unit", "marker"], ALIGNED),
    "task": ("bids",),
}


def _without_meg_labels(value: object, given: ValidationInfo) -> object:
    """THINGS-MEG calls its first subject both sub-BIGMEG1 and P1."""
    if given.data.get("dataset") != "things-meg":
        return value
    return [re.sub(r"(?i)^(?:sub-)?(?:BIGMEG|P)(?=\d)", "", word) for word in words(value)]


SubjectsOfDataset = Annotated[Subjects, BeforeValidator(_without_meg_labels)]


class SourceSettings(Settings):
    FORMAT_1 = names(
        "dataset source images subject release day concepts skip_missing_images fit task table columns onset_unit "
        "marker sensors concept_by test_concepts split_seed array_rate array_start array_channels"
    )

    dataset: Dataset = "things-eeg"
    source: Path | None = Field(None, description="Folder of recordings, or one recording. By default ./data/DATASET.")
    images: Path | None = Field(None, description="Folder of pictures, if it is not inside the source.")
    subject: SubjectsOfDataset = Field((), description="Subjects, as 3, 03, sub-03 or a label. By default all.")
    release: str | None = Field(
        None,
        description="Which release to read if the source holds several. "
        + " ".join(f"{dataset}: {', '.join(releases)}." for dataset, releases in RELEASES.items()),
    )
    day: Annotated[tuple[PositiveInt, ...], BeforeValidator(lambda value: sorted(set(words(value))))] = Field(
        (), description="Recording days (the ses-NN folders). By default all."
    )
    concepts: PositiveInt | None = Field(None, description="Use only the first N training concepts.")
    skip_missing_images: bool = Field(False, description="Leave out trials whose picture file is missing.")
    fit: Annotated[str, one_of(["crop", "pad"])] = Field(
        "crop", description="Make pictures square: 'crop' to the middle, or 'pad' with grey."
    )
    task: Annotated[tuple[str, ...], BeforeValidator(words)] = Field(
        (), description="bids: tasks to read. By default all that show pictures."
    )
    table: Path | None = Field(
        None, description="custom: the CSV or TSV of trials. By default the one beside each recording."
    )
    columns: Annotated[tuple[str, ...], BeforeValidator(phrases)] = Field(
        (), description=f"bids, custom: name a table's columns, as image=Bild. Roles: {', '.join(ROLES)}."
    )
    onset_unit: Annotated[str, one_of(["seconds", "ms", "samples"], s="seconds", milliseconds="ms")] | None = Field(
        None, description="Unit of the onset column: seconds, ms or samples. By default seconds, or as its header says."
    )
    marker: Annotated[tuple[str, ...], BeforeValidator(phrases)] = Field(
        (), description="bids, custom: the event codes that mark a picture, or 'none' if no event does."
    )
    sensors: Annotated[str, one_of(["eeg", "meg"])] | None = Field(
        None, description="bids, custom: 'eeg' or 'meg', for recordings that have both. By default meg."
    )
    concept_by: Annotated[str, one_of(["folder", "name", "picture"])] | None = Field(
        None,
        description="bids, custom: a picture's concept is its 'folder', its 'name' without a last number, "
        "or the 'picture' itself. By default the concept column, else the first of these that gives enough.",
    )
    test_concepts: int | None = Field(
        None,
        ge=2,
        description="bids, custom: concepts to hold out if no split is given. By default a fifth, up to 200.",
    )
    split_seed: int = Field(0, ge=0, lt=2**32, description="bids, custom: seed of that draw, and of folds.")
    array_rate: PositiveFloat | None = Field(None, description="custom: the rate of a NumPy array, in Hz.")
    array_start: float | None = Field(None, description="custom: the time of its first sample, in seconds from onset.")
    array_channels: ChannelNames = Field((), description="custom: the names of its channels, in order.")

    @field_validator("release")
    @classmethod
    def _release_exists(cls, release: str | None, given: ValidationInfo) -> str | None:
        dataset = given.data.get("dataset", "")
        if release is not None and dataset not in RELEASES:
            raise ValueError(f"only {' and '.join(RELEASES)} have several releases")
        return release and choose(release, RELEASES[dataset], RELEASE_ALIASES[dataset])

    @field_validator("columns")
    @classmethod
    def _columns_have_roles(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(rf"({'|'.join(ROLES)})\s*=.+", column, re.IGNORECASE) for column in columns):
            raise ValueError(f"write ROLE=HEADER, with a role from {', '.join(ROLES)}")
        return columns

    @model_validator(mode="after")
    def _options_suit_the_dataset(self) -> Self:
        for name, datasets in ONLY_FOR.items():
            if self.dataset not in datasets and getattr(self, name) != type(self).model_fields[name].default:
                option = name.replace("_", "-")
                raise ValueError(f"--{option} is for {' and '.join(datasets)}, not {self.dataset}. Leave it out")
        return self

    @property
    def folder(self) -> Path:
        return followed((self.source or Path("data", self.dataset)).expanduser())

    @property
    def picture_folder(self) -> Path | None:
        return self.images and self.images.expanduser().resolve()

    def download_command(self, subjects: Sequence[str] = (), only: str = "", release: str | None = None) -> str:
        """The command that puts what is missing where these settings look for it."""
        parts = ["caia", "download", self.dataset]
        if only != "pictures" and (subjects := subjects or self.subject):
            parts += ["--subject", *subjects]
        elsewhere = self.folder != Path("data", self.dataset).resolve()
        options = {"release": release or self.release, "source": elsewhere and self.folder, "images": self.images}
        for option, value in (options | {"only": only}).items():
            parts += [f"--{option}", str(value)] if value else []
        return shlex.join(parts)


def followed(path: Path) -> Path:
    """The absolute path. A link to a file keeps its own name, which says what the file is."""
    return path.resolve() if path.is_dir() or not path.is_symlink() else path.parent.resolve() / path.name
