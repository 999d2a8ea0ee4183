from pathlib import Path

from pydantic import Field

from stages.datasets.settings import SubjectsOfDataset
from stages.preprocess.settings import PreprocessSettings

OPENED_SUBJECTS = 4


class InspectionSettings(PreprocessSettings):
    source: Path
    subject: SubjectsOfDataset = Field((), description=f"Subjects to open. By default the first {OPENED_SUBJECTS}.")
