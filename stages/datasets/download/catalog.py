"""Where each release is published. Sizes, checksums and addresses come from the hosts' own listings."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Osf:
    project: str
    folder: str = ""

    @property
    def page(self) -> str:
        return f"https://osf.io/{self.project}/"


@dataclass(frozen=True)
class Figshare:
    article: int

    @property
    def page(self) -> str:
        return f"https://doi.org/10.25452/figshare.plus.{self.article}"


@dataclass(frozen=True)
class HuggingFace:
    repository: str
    folder: str = ""
    revision: str = "main"  # a commit, wherever one is known

    @property
    def page(self) -> str:
        return f"https://huggingface.co/datasets/{self.repository}"


@dataclass(frozen=True)
class OpenNeuro:
    dataset: str
    version: str

    @property
    def page(self) -> str:
        return f"https://openneuro.org/datasets/{self.dataset}/versions/{self.version}"


Host = Osf | Figshare | HuggingFace | OpenNeuro


@dataclass(frozen=True)
class Part:
    """The files of one host whose paths match a pattern."""

    host: Host
    pattern: str  # its group 'subject' is the number; a file without one serves every subject
    terms: str
    count: int | None = None  # files for each subject, where that is known
    into: str = ""
    optional: bool = False
    growth: float = 1.1  # of an archive, when unpacked
    password_page: str = ""


@dataclass(frozen=True)
class Release:
    recordings: Part
    pictures: tuple[Part, ...]
    picture_folder: str  # from the source folder
    tables: tuple[Part, ...] = ()  # from another host, and the same for every subject


SUBJECT = r"sub-(?P<subject>\d+)"
ANYWHERE = r"(?:.+/)?"  # for hosts whose folders are not documented
CC_BY = "CC BY 4.0: credit Gifford et al. 2022"
RESEARCH_ONLY = "for research only, and not to be passed on"
UNSTATED = "no licence is known for this copy, so read its page; "
ATM = HuggingFace("LidongYang/EEG_Image_decode", revision="dbe34bb2407164f70883c661c76664f0d596e522")
UBP_EEG = HuggingFace(
    "Haitao999/things-eeg", "Preprocessed_data_250Hz_whiten", "944f0d50e37e125eb6b7b98d14a41571c9ed0ef7"
)
THINGS_MEG = OpenNeuro("ds004212", "3.0.0")

EEG2_PICTURES = Part(
    Osf("y63gw"), r"(?:training|test)_images\.zip|image_metadata\.npy|LICENSE\.txt", RESEARCH_ONLY, count=4
)
THINGS_PICTURES = (
    Part(Osf("jum2f", "01_image-level"), r"01_image-level/image-paths\.csv", RESEARCH_ONLY, optional=True),
    Part(Osf("jum2f"), r"images_THINGS\.zip", RESEARCH_ONLY, password_page="https://osf.io/jum2f/files/52wrx"),
)
UBP_MEG = Part(
    HuggingFace("Haitao999/things-meg"),
    rf"{ANYWHERE}{SUBJECT}/(?:train|test)\.pt",
    f"{UNSTATED}the recordings are CC0 and the pictures {RESEARCH_ONLY}",
    count=2,
)
ALLJOINED = Part(
    HuggingFace("Alljoined/Alljoined-1.6M"),
    r"stimuli\.zip",
    "non-commercial use only; read the full terms on its page",
)


def _things_eeg(recordings: Part) -> Release:
    return Release(recordings, (EEG2_PICTURES,), "images")


def _with_things_pictures(recordings: Part, *tables: Part) -> Release:
    return Release(recordings, THINGS_PICTURES, "../things-images", tables)


def _alljoined(pattern: str) -> Release:
    return Release(replace(ALLJOINED, pattern=pattern), (ALLJOINED,), "stimuli")


# The first release of each is its default. It must not have been whitened with test trials.
CATALOG: dict[str, dict[str, Release]] = {
    "things-eeg": {
        "ubp": _things_eeg(
            Part(
                UBP_EEG,
                rf"[^/]+/{SUBJECT}/(?:train|test)\.pt",
                f"{UNSTATED}the recordings are {CC_BY}",
                count=2,
            )
        ),
        "raw": _things_eeg(Part(Figshare(18470912), rf"{SUBJECT}\.zip", CC_BY, into="raw_data", growth=1.5)),
        "authors-17": _things_eeg(Part(Osf("anp5v"), rf"{SUBJECT}\.zip", CC_BY, into="preprocessed_data")),
        "authors-63": _things_eeg(Part(Osf("anp5v"), rf"{SUBJECT}__63_channels\.zip", CC_BY, into="preprocessed_data")),
        "nice": _things_eeg(
            Part(
                replace(ATM, folder="Preprocessed_data_250Hz"),
                rf"[^/]+/{SUBJECT}/preprocessed_eeg_(?:training|test)\.npy",
                CC_BY,
                count=2,
            )
        ),
    },
    "things-meg": {
        "authors": _with_things_pictures(
            Part(
                THINGS_MEG,
                r"(?:derivatives/preprocessed/preprocessed|sourcedata/sample_attributes)"
                r"_P(?P<subject>\d+)(?:-epo(?:-\d)?\.fif|\.csv)",
                "CC0",
                count=5,
            )
        ),
        "atm": _with_things_pictures(
            Part(
                ATM,
                rf"{ANYWHERE}{SUBJECT}/preprocessed_meg_(?:training|zs_test)\.pkl",
                "CC BY 4.0",
                count=2,
            ),
            Part(THINGS_MEG, r"sourcedata/sample_attributes_P1\.csv", "CC0", count=1),  # it names ATM's rows
        ),
        "ubp": Release(UBP_MEG, (replace(UBP_MEG, pattern=rf"{ANYWHERE}Image_set(?:\.zip|/.+)", count=None),), "."),
    },
    "things-eeg1": {
        "raw": _with_things_pictures(
            Part(
                OpenNeuro("ds003825", "1.2.0"),
                rf"{SUBJECT}/eeg/[^/]+|participants\.tsv|dataset_description\.json|task-rsvp_events\.json",
                "CC0",
            )
        )
    },
    "alljoined": {
        "raw": _alljoined(rf"(?:raw_eeg|preprocessed_eeg(?=/[^/]+/stim_order\.))/{SUBJECT}/.+"),
        "preprocessed": _alljoined(rf"preprocessed_eeg/{SUBJECT}/.+"),
    },
}
