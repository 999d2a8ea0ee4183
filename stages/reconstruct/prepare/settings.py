from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from stages.errors import CaiaError
from stages.settings import Settings, Subjects, names, one_of, phrases, words

DATASETS = ("auto", "nsd", "brain-diffuser", "algonauts", "arrays", "epochs")
DEFAULT_SOURCE = Path("data/nsd")
NSD_SCANS = 40
COPIES = "copies"  # in the key of what was prepared with a search for them
# The settings that each layout reads. The files' content, not their place, goes into keys.
PLACES, SPLITTING = {"source", "images"}, {"test_share", "split_seed"}
READS = {
    "nsd": {*PLACES, "scans", "roi"},
    "brain-diffuser": {"source"},
    "algonauts": PLACES | SPLITTING,
    "arrays": {*PLACES, *SPLITTING, "response_keys", "picture_keys", "picture_shape", "order"},
    "epochs": set(),
}

Names = Annotated[tuple[str, ...], BeforeValidator(phrases)]
Size = Annotated[tuple[PositiveInt, ...], BeforeValidator(lambda size: words(" ".join(words(size)).split("x")))]


class PrepareSettings(Settings):
    FORMAT_1 = names(
        "dataset source images subject scans roi response_keys picture_keys picture_shape order test_share "
        "split_seed unseen"
    )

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
    picture_shape: Size = Field(
        (), max_length=2, description="Arrays: height and width of flattened pictures that are not square."
    )
    order: Annotated[str, one_of(["auto", "rows", "columns", "planes"], c="rows", f="columns")] = Field(
        "auto", description="Arrays: flattened pictures run along 'rows', 'columns' (as in .mat) or colour 'planes'."
    )
    test_share: float = Field(
        0.1, gt=0, lt=1, description="The share of pictures to hold out, where no split is given."
    )
    split_seed: int = Field(0, ge=0, description="Chooses those pictures.")
    unseen: bool = Field(True, description="Drop the training rows that show a test picture, or a copy of one.")

    def key_for(self, layout: str) -> dict[str, Any]:
        """Refuses a setting that the layout would ignore."""
        changed = self.keyed(
            self.FORMAT_1.intersection(self.model_dump(exclude_defaults=True)) - {"dataset", "subject"}
        )
        for name in changed.keys() - READS[layout] - {"unseen"}:
            takers = " and ".join(other for other, names in READS.items() if name in names)
            raise CaiaError(f"--{name.replace('_', '-')} is for {takers}, and the source is {layout}. Leave it out.")
        kept = {name: value for name, value in changed.items() if name not in PLACES}
        return {"layout": layout, COPIES: "sought"} | kept


def earlier_keys(in_key: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the settings under which a release that sought no copies may have stored the same rows."""
    plain = {name: value for name, value in in_key.items() if name not in (COPIES, "unseen")}
    return [plain, plain | {"unseen": True}] if in_key.get("unseen", True) else [plain]
