from pathlib import Path
from typing import Annotated

from pydantic import Field

from stages.reconstruct.metrics.protocols import BRAIN_DIFFUSER, MINDEYE, NETWORK_SIZES
from stages.settings import Settings, one_of


class QualitySettings(Settings):
    protocol: Annotated[str, one_of(NETWORK_SIZES, braindiffuser=BRAIN_DIFFUSER, mindeye2=MINDEYE)] = Field(
        MINDEYE, description="Whose picture sizes and SSIM to use: 'mindeye' or 'brain-diffuser'."
    )
    weights: Path | None = Field(
        None, description="The folder with the metrics' networks.  [default: 'networks' in the workspace]"
    )
