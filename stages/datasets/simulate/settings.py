import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from stages.datasets.settings import RELEASE_ALIASES, RELEASES
from stages.settings import Settings, choose, one_of, words

BAND_HZ = {"delta": 2.5, "theta": 6.0, "alpha": 10.0, "beta": 20.0, "gamma": 40.0}
# The first layout of each is its default.
LAYOUTS = RELEASES | {
    "things-eeg1": ("seconds", "samples"),
    "bids": ("brainvision",),
    "custom": ("brainvision", "edf", "bdf", "eeglab", "fif", "epochs", "numpy"),
    "nsd": ("raw", "brain-diffuser", "algonauts"),
}
OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "things-meg": {"days": 12, "test_showings": 1},
    "nsd": {"test_showings": 3, "snr": 0.4},
}
ALIASES = {"things-eeg2": "things-eeg"}
ONLY_FMRI, NOT_FMRI = {"voxels", "cycles", "picture_size"}, {"band", "background"}
FIELD_SIZE = 64  # pixels a side of the picture that the voxels see


def _cycle_ranges(given: object) -> list[str]:
    for word in words(given):
        ends = re.fullmatch(r"(\d+)-(\d+)", word)
        if not ends or not int(ends[1]) < int(ends[2]) <= FIELD_SIZE // 2:
            raise ValueError(f"give ranges such as 0-8 16-24, up to {FIELD_SIZE // 2}")
    return words(given)


class SimulationSettings(Settings):
    dataset: Annotated[str, one_of(LAYOUTS, **ALIASES)] = "things-eeg"
    layout: str = Field(
        "",
        validate_default=True,
        description="The release or format to imitate, by default the first. "
        + " ".join(f"{dataset}: {', '.join(layouts)}." for dataset, layouts in LAYOUTS.items() if layouts[1:]),
    )
    images: Annotated[str, BeforeValidator(str)] = Field(
        "500",
        description="A folder of photographs, one per concept, or the number of training scenes to draw.",
    )
    exemplars: int | None = Field(
        None,
        ge=1,
        le=99,
        description="Training pictures per concept. By default 10 scenes (MEG: 12), or 4 crops of a photograph.",
    )
    test_images: int | None = Field(
        None,
        ge=2,
        description="By default a tenth as many as the scenes, or a fifth of the photographs; at most 200.",
    )
    subjects: int = Field(3, ge=1, le=99, description="How many subjects.")
    days: int = Field(
        4, ge=1, le=12, description="Recording days (MEG: 12; NSD: scans). Two days of EEG cover the training pictures."
    )
    test_showings: int = Field(
        20, ge=1, le=20, description="Showings of each test picture per day (MEG: 1; NSD: 3 in all)."
    )
    snr: float = Field(
        0.15,
        ge=0,
        description="Picture-specific response over background, in RMS per trial (NSD: 0.4). 0 is pure noise.",
    )
    band: Annotated[str, one_of(BAND_HZ)] | None = Field(
        None, description=f"Plant the response in one band: {', '.join(BAND_HZ)}."
    )
    background: Path | None = Field(None, description="Any EEG recording that MNE reads, to use as the background.")
    voxels: int = Field(1000, ge=8, le=20_000, description="NSD: voxels in the mask.")
    cycles: Annotated[tuple[str, ...], BeforeValidator(_cycle_ranges)] = Field(
        (), description="NSD: the voxels carry only these spatial frequencies, in cycles a picture, such as 0-8 16-24."
    )
    picture_size: int = Field(96, ge=16, le=425, description="NSD: pixels a side. The real pictures have 425.")
    seed: int = Field(0, ge=0, description="The same seed gives the same trials in every layout.")

    @model_validator(mode="before")
    @classmethod
    def _some_have_their_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return OWN_DEFAULTS.get(str(given.get("dataset")).lower().replace("_", "-"), {}) | given

    @field_validator("layout")
    @classmethod
    def _layout_exists(cls, layout: str, given: ValidationInfo) -> str:
        dataset = given.data.get("dataset", "things-eeg")
        return choose(layout or LAYOUTS[dataset][0], LAYOUTS[dataset], RELEASE_ALIASES.get(dataset, {}))

    @model_validator(mode="after")
    def _options_suit_the_layout(self) -> Self:
        if self.dataset == "things-eeg" and self.layout != "raw" and self.days % 2:
            raise ValueError(f"The {self.layout} layout has a row for every picture, so --days must be even")
        if self.is_meg and self.background:
            raise ValueError("--background takes an EEG recording, so it cannot serve things-meg. Leave it out")
        for name in (NOT_FMRI if self.is_fmri else ONLY_FMRI) & self.model_dump(exclude_defaults=True).keys():
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {self.dataset}. Leave it out")
        return self

    @property
    def is_fmri(self) -> bool:
        return self.dataset == "nsd"

    @property
    def is_meg(self) -> bool:
        return self.dataset == "things-meg"
