from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from stages.settings import Settings, Subjects, one_of, words

DATASETS = ("auto", "nsd", "brain-diffuser", "algonauts", "arrays", "epochs")
NSD_SCANS = 40

Names = Annotated[tuple[str, ...], BeforeValidator(words)]


class PrepareSettings(Settings):
    dataset: Annotated[str, one_of(DATASETS, **{"algonauts-2023": "algonauts"})] = "auto"
    source: Path | None = Field(None, description="A folder, or a .mat, .npz or .npy file. By default data/nsd.")
    images: Path | None = Field(
        None, description="The pictures, if they are not in the source: an array file, or a folder of picture files."
    )
    subject: Subjects = Field((), description="Subjects to prepare. By default all that are there.")
    scans: int | None = Field(
        None, ge=1, le=NSD_SCANS, description="Raw NSD: read the first N scans. By default all; the papers read 37."
    )
    roi: str = Field("nsdgeneral", pattern=r"^\w[\w.-]*$", description="Raw NSD: the mask of the voxels to keep.")
    response_keys: Names = Field(
        (), max_length=2, description="Arrays: the names of the training and test responses, or of a single set."
    )
    picture_keys: Names = Field((), max_length=2, description="Arrays: the same for the pictures.")
    picture_shape: Annotated[tuple[int, ...], BeforeValidator(lambda size: words(" ".join(words(size)).split("x")))] = (
        Field((), max_length=2, description="Arrays: height and width of flattened pictures that are not square.")
    )
    order: Annotated[str, one_of(["auto", "rows", "columns"], c="rows", f="columns")] = Field(
        "auto", description="Arrays: whether flattened pictures run along 'rows' or, as in .mat files, 'columns'."
    )
    test_share: float = Field(
        0.1, gt=0, lt=1, description="The share of pictures to hold out, where no split is given."
    )
    split_seed: int = Field(0, ge=0, description="Chooses those pictures.")
    unseen: bool = Field(False, description="Drop the training rows whose picture is also a test picture.")
