"""Reads the JSON file that `caia sweep` wrote."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from stages.errors import CaiaError
from stages.evaluate.protocol import sweep_as_now_named
from stages.workspace.files import read_json

Share = Annotated[float, Field(ge=0, le=1)]
Key = Annotated[str, Field(pattern="^[0-9a-f]+$")]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class _Cell(_Stored):
    top1: Share
    top5: Share | None
    top1_sd: Share | None = None
    top5_sd: Share | None = None


class _Row(_Stored):
    name: str
    published: bool
    protocol: str
    split: str
    data: str
    subjects: dict[str, _Cell | None]
    mean: _Cell | None
    failures: list[str]
    n_candidates: list[int] = []
    seeds: list[int] = []
    source: str = ""


class _Result(_Stored):
    row: str
    run: Key
    runs: list[Key] = []  # this and the verdict are not in the files of the first release
    verdict: str = ""
    subject: str
    seed: int
    protocol: str
    simulated: bool
    whitener_saw_test: bool
    cautions: list[str]
    n_candidates: int
    top1: Share
    top1_low: Share
    top1_high: Share
    top1_chance: Share
    top5: Share
    top5_low: Share
    top5_high: Share
    top5_chance: Share
    mean_rank: float
    mrr: Share


class _Sweep(_Stored):
    title: str
    inherited: list[str]
    overrides: list[str]
    rows: list[_Row]
    results: list[_Result]

    @model_validator(mode="after")
    def _something_was_run(self) -> Self:
        if not any(row.seeds for row in self.rows):
            raise ValueError
        return self


def read_sweep_results(path: Path) -> dict[str, Any]:
    try:
        return _Sweep.model_validate(sweep_as_now_named(read_json(path))).model_dump()
    except (ValueError, RecursionError):
        raise CaiaError(
            f"{path} holds no sweep's results. Give the .json file that 'caia sweep' wrote, "
            "which by default is in the workspace's exports/sweeps."
        ) from None
