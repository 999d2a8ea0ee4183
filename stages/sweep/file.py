"""What a sweep file says."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stages.errors import CaiaError, suggest
from stages.pipeline.config import IDENTIFYING, REDRAWING, SECTIONS, Values, read_sections, read_toml
from stages.reconstruct.metrics.published import PUBLISHED
from stages.settings import Settings, Subjects, one_of, words

Pins = dict[tuple[str, str], Any]  # by stage and setting
Line = Annotated[str, BeforeValidator(lambda text: " ".join(str(text).split()))]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Percent = Annotated[float, Field(ge=0, le=100)]


class Repeats(Settings):
    """What every row is run for. Empty means as for `caia train`."""

    subjects: Subjects = ()
    seeds: Annotated[tuple[Seed, ...], BeforeValidator(words), AfterValidator(lambda s: tuple(sorted(set(s))))] = ()


class PublishedScore(Settings):
    name: Line
    top1: Percent
    top5: Percent | None = None
    protocol: Annotated[str, one_of(["external", "zero-shot", "paired", "calibrated"])] = "external"
    split: Annotated[str, one_of(["within-subject", "loso", "joint"])] = "within-subject"
    source: Line = Field(min_length=1)


class _Published(Settings):
    source: Line = ""
    scores: list[Values] = Field([])
    methods: list[str] = Field([])


class _Sections(Settings):
    preprocess: Values = Field({})
    saliency: Values = Field({})
    features: Values = Field({})
    train: Values = Field({})
    prepare: Values = Field({})
    encode: Values = Field({})
    fit: Values = Field({})
    refine: Values = Field({})
    cross: Values = Field({})


class _Row(_Sections):
    name: Line = Field(min_length=1)


class _File(_Sections, Repeats):
    title: Line = ""
    row: list[Values] = Field([])
    only: list[Line] = Field([])
    published: Values = Field({})


@dataclass(frozen=True)
class SweepFile:
    """Each setting has a list of values: one, unless it is crossed."""

    path: Path
    title: str
    repeats: Repeats
    shared: Pins
    rows: dict[str, Pins]
    published: list[PublishedScore]
    quoted: list[Values]  # published reconstruction scores
    only: list[str]  # the rows to run, if not all

    def stages(self, overrides: Pins) -> tuple[str, ...]:
        """Those of identification or of reconstruction, whichever the settings belong to."""
        named = {stage for pins in (self.shared, *self.rows.values(), overrides) for stage, _ in pins}
        redraws, identifies = (sorted(named.intersection(stages)) for stages in (REDRAWING, IDENTIFYING))
        if redraws and identifies == ["preprocess"] and not self.published:  # pictures are redrawn from epochs
            return ("preprocess", *REDRAWING)
        if (redraws or self.quoted) and (identifies or self.published):
            raise CaiaError(
                f"{self.path}: '{[*redraws, 'published.methods'][0]}' belongs to reconstruction, and "
                f"'{[*identifies, 'published.scores'][0]}' to identification. Give each its own sweep."
            )
        return REDRAWING if redraws or self.quoted else IDENTIFYING


def _pins(written: Mapping[str, Any], folder: Path, where: str) -> Pins:
    """Only names are checked here. Values are checked once a row has them all together."""
    pins = {}
    for stage, values in read_sections(written, folder, where).items():
        for name, value in values.items():
            if name not in SECTIONS[stage].model_fields:
                SECTIONS[stage].check_each({name: value}, f"{where}[{stage}]: ")
            if (stage, name) in (("train", "subject"), ("train", "seed"), ("prepare", "subject")):
                raise CaiaError(f"{where}All rows share their {name}s. Write {name}s = [...] on top, or give --{name}.")
            pins[stage, name] = [value]
    return pins


def _layer(written: _Sections, folder: Path, where: str) -> Pins:
    pins = _pins(written.model_dump(include=set(SECTIONS)), folder, where)
    for stage, lists in written.cross.items():
        if not isinstance(lists, dict) or not all(isinstance(values, list) and values for values in lists.values()):
            raise CaiaError(f"{where}cross.{stage} needs lists of values, as in cross.saliency.w0 = [0.3, 0.5].")
        for name, values in lists.items():
            each = [_pins({stage: {name: value}}, folder, f"{where}cross: ").popitem() for value in values]
            if each[0][0] in pins:
                raise CaiaError(f"{where}{stage}.{name} is both set and crossed. Keep one of the two.")
            pins[each[0][0]] = [value for _, (value,) in each]
    return pins


def read_sweep(path: Path) -> SweepFile:
    file = _File.checked(read_toml(path), f"{path}: ")
    rows: dict[str, Pins] = {}
    for number, values in enumerate(file.row or [{"name": path.stem}], 1):
        if "name" not in values:
            raise CaiaError(f'{path}: Row {number} has no name. Add name = "..." under its [[row]].')
        row = _Row.checked(values, where := f"{path}, row '{values['name']}': ")
        if row.name in rows:
            raise CaiaError(f"{path}: Two rows are called '{row.name}'. Rename one.")
        rows[row.name] = _layer(row, path.parent, where)
    published, scores = _Published.checked(file.published, where := f"{path} [published]: "), []
    for number, values in enumerate(published.scores, 1):
        values = {"source": published.source} | values
        if missing := [name for name in ("name", "top1", "source") if values.get(name, "") == ""]:
            raise CaiaError(f"{where}Score {number} has no {missing[0]}. Each needs a name, a top1 and a source.")
        scores.append(PublishedScore.checked(values, f"{where}'{values['name']}': "))
    known = {str(each["method"]): dict(each) for each in PUBLISHED}
    for name in published.methods:
        if name not in known:
            raise CaiaError(f"{where}Unknown method '{name}'.{suggest(name, known)} Known: {'; '.join(known)}.")
    shared, quoted = _layer(file, path.parent, f"{path}: "), [known[name] for name in published.methods]
    return SweepFile(path, file.title or path.stem, file, shared, rows, scores, quoted, file.only)


def read_assignments(typed: Iterable[str]) -> Pins:
    """From the command line, each as STAGE.NAME=VALUE."""
    pins: Pins = {}
    for assignment in typed:
        setting, equals, value = assignment.partition("=")
        stage, dot, name = setting.partition(".")
        if not equals or not dot:
            raise CaiaError(f"--set cannot be '{assignment}': write STAGE.NAME=VALUE, as in train.epochs=1.")
        pins |= _pins({stage: {name: value}}, Path.cwd(), "--set: ")
    return pins
