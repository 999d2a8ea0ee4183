"""The current choice of settings for each stage, kept in the workspace."""

import copy
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from stages.datasets.settings import PLACES, SourceSettings, followed
from stages.errors import CaiaError
from stages.parallel import with_bar
from stages.pipeline.config import IDENTIFYING, SECTIONS, Values, read_config, with_paths
from stages.preprocess.settings import PreprocessSettings
from stages.settings import Settings, names, words
from stages.train.presets import preset_defaults, preset_values
from stages.train.settings import TrainSettings
from stages.workspace import CHOICES, CONFIG
from stages.workspace.artifact import FORMAT_VERSION, Artifact, Step
from stages.workspace.files import portable, read_json, write_json
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

# The settings that say where a study's files are and how they are read, and not what is made of them.
READING = names("dataset source images table columns onset_unit marker array_rate array_start array_channels")

SomeSettings = TypeVar("SomeSettings", bound=Settings)


class Seen(BaseModel):
    """What one study's files held when last read, so that work can go on once they are gone."""

    source: str = ""
    settings: Values = {}  # those of READING
    recordings: dict[str, dict[str, str]] = {}
    pictures: str = ""
    weights: dict[str, str] = {}


class Prepared(BaseModel):
    """What makes the key of a subject's current prepared artifact, which outlives its source files."""

    chosen: Values  # the settings of `prepare`, with their paths
    settings: Values
    sources: dict[str, str]
    files: int


class Record(BaseModel):
    """choices.json. Paths near the workspace are relative, so a project folder can move as a whole."""

    format_version: int = FORMAT_VERSION
    workspace: str = ""
    config: str | None = None
    config_values: dict[str, Values] = {}  # for a workspace that is copied without its caia.toml
    default_source: str | None = None  # so that ./data keeps meaning the same folder from anywhere
    options: dict[str, Values] = {}
    seen: Seen = Seen()
    seen_earlier: dict[str, Seen] = {}  # the other studies, by source
    prepared: dict[str, Prepared] = {}
    models: list[str] = []
    trained_from: Values = {}


class Choices:
    def __init__(self, workspace: Workspace, use_config: bool = True) -> None:
        self._workspace, self._home = workspace, workspace.root.parent
        self.record = self._read()
        self.seen = self.record.seen.model_copy(deep=True)  # it also has the weights, which belong to no study
        self.studies = copy.deepcopy(self.record.seen_earlier) | (
            {self.seen.source: self.seen} if self.seen.source else {}
        )
        self.prepared = dict(self.record.prepared)
        self._options = {stage: self.absolute(values) for stage, values in self.record.options.items()}
        self.chosen_now: list[str] = []
        self._pinned: dict[str, Values] = {}
        # A command run from another folder must not lose the settings that made this workspace.
        earlier = [self._home / self.record.config] if self.record.config else []
        places = [Path(CONFIG).resolve(), *earlier] if use_config else []
        self._config_path = next((path for path in places if os.path.isfile(path)), None)
        self._config = read_config(self._config_path) if self._config_path else {}
        if self._config_path and earlier and self._config_path not in earlier:
            log.warning("using %s, not %s as before", self._config_path, earlier[0])
        left_config_behind = not self._config_path and self.record.workspace != str(workspace.root)
        self._adopted = self.record.config_values if left_config_behind else {}
        for stage, values in self._adopted.items():
            self._options[stage] = self.absolute(values) | self._options.get(stage, {})

    def _read(self) -> Record:
        path = self._workspace.root / CHOICES
        if not os.path.lexists(path):
            return Record()
        try:
            record = Record.model_validate(read_json(path))
            if not record.model_fields_set >= {"format_version", "options"}:
                raise ValueError
        except ValueError:
            raise CaiaError(
                f"{path} is damaged, or is not caia's. If it is yours, choose another --workspace. "
                "Otherwise delete it and repeat your commands; finished work is kept."
            ) from None
        if record.format_version > FORMAT_VERSION:
            raise CaiaError(f"{path} was written by a newer caia. Upgrade caia to use this workspace.")
        if record.seen.source and not record.seen.settings:  # the first release kept them only as the current choice
            given = record.config_values.get("preprocess", {}) | record.options.get("preprocess", {})
            dataset, _, source = record.seen.source.partition(" in ")
            record.seen.settings = {name: given[name] for name in READING & given.keys()}
            record.seen.settings |= {"dataset": dataset, "source": source}
        return record

    def portable(self, path: Path) -> str:
        return portable(path, self._home)

    def _place(self, settings: SourceSettings) -> str:
        return f"{settings.dataset} in {self.portable(settings.folder)}"

    def reading(self, settings: SourceSettings) -> Values:
        """Return the settings of READING that are given, as they are stored."""
        given = settings.model_dump(mode="json", include=set(READING), exclude_defaults=True)
        return with_paths(given | {"dataset": settings.dataset, "source": settings.folder}, self.portable)

    def seen_at(self, settings: SourceSettings) -> Seen:
        place = self._place(settings)
        return self.studies.setdefault(place, Seen(source=place))

    def absolute(self, values: Mapping[str, Any]) -> Values:
        return with_paths(values, lambda path: self._home / path)

    def choose(self, stage: str, options: Mapping[str, Any]) -> None:
        """Use these options for a stage from now on. They are stored only by `save`."""
        self._options[stage] = with_paths(options, followed)
        self.chosen_now.append(stage)

    def pinned(self, sections: Mapping[str, Values]) -> "Choices":
        """A copy in which these settings beat all others. It cannot be saved, and can be sent to another machine."""
        other = copy.deepcopy(self, {id(self._workspace): None})  # all but the workspace
        for stage, values in sections.items():
            other._pinned[stage] = other._pinned.get(stage, {}) | values
        if other.dataset != self.dataset:  # what was chosen for one data set says nothing about another
            other.choose("preprocess", {})
        return other

    def bare(self) -> "Choices":
        """A copy that knows nothing of caia.toml, or of the options of earlier commands."""
        other = self.pinned({})
        other._config, other._options, other.record.default_source = {}, {}, None
        return other

    def options(self, stage: str) -> Values:
        """Return the options that the stage's command was last given."""
        return dict(self._options.get(stage, {}))

    def was_chosen(self, stage: str) -> bool:
        return stage in self._options

    def _given(self, stage: str, name: str) -> Any:
        return (self._config.get(stage, {}) | self._options.get(stage, {}) | self._pinned.get(stage, {})).get(name)

    @property
    def dataset(self) -> str:
        return SourceSettings.checked({"dataset": self._given("preprocess", "dataset") or "things-eeg"}).dataset

    @property
    def preset(self) -> str:
        return TrainSettings.checked({"preset": self._given("train", "preset") or "default"}).preset

    def _preset(self, preset: str, stage: str) -> Values:
        split = {name: given for name in ("loso", "adapt") if (given := self._given("train", name))}
        values = preset_values(preset, stage, self.dataset == "things-meg", TrainSettings.checked(split).loso)
        # A few pictures give too noisy a mean, and the adapted layer does that job.
        return {name: value for name, value in values.items() if name != "mean_shift" or "adapt" not in split}

    def settings(self, kind: type[SomeSettings], preset: str = "default") -> SomeSettings:
        stage = next(name for name, section in SECTIONS.items() if section is kind)
        config, options = self._config.get(stage, {}), self._options.get(stage, {})
        from_preset = {name: value for name, value in self._preset(preset, stage).items() if name not in config}
        if stage == "preprocess" and self.record.default_source and stage not in self.chosen_now:
            config = self.absolute({"source": self.record.default_source}) | config
        # A preset beats what was chosen for earlier stages, but not the options given with it.
        chosen = from_preset | options if stage == "train" else options | from_preset
        given, defaults = config | chosen | self._pinned.get(stage, {}), preset_defaults(preset, stage)
        if "tmax" in given:  # the user's window is not cut short in silence
            defaults = {name: value for name, value in defaults.items() if name != "or_shorter"}
        return kind.checked(defaults | given)

    def overruled(self, preset: str) -> list[str]:
        """The preset's settings that caia.toml gives another value."""
        return [
            name
            for stage in SECTIONS
            for name, value in self._preset(preset, stage).items()
            if self._config.get(stage, {}).get(name, value) != value and name not in self._pinned.get(stage, {})
        ]

    def inherited(self, stages: Iterable[str] = IDENTIFYING) -> list[str]:
        """What caia.toml and earlier commands add to the pinned settings and the preset, as STAGE.NAME=VALUE."""
        bare = self.bare()
        bare._options = {"preprocess": {"dataset": self.dataset}}
        found = []
        for stage in stages:
            now, plain = (
                each.settings(SECTIONS[stage], self.preset).model_dump(mode="json", exclude=PLACES)
                for each in (self, bare)
            )
            differing = {name: value for name, value in now.items() if value != plain[name]}
            found += [f"{stage}.{name}={','.join(words(value))}" for name, value in differing.items()]
        return found

    def _merge_seen(self, record: Record, current: str) -> None:
        studies, weights = record.seen_earlier | {record.seen.source: record.seen}, record.seen.weights
        if (now := self.studies.get(current)) and now not in (self.record.seen, self.record.seen_earlier.get(current)):
            others = studies[current].recordings if current in studies else {}
            studies[current] = now.model_copy(update={"recordings": others | now.recordings})
        record.seen = studies.pop(current, Seen()).model_copy(update={"weights": weights | self.seen.weights})
        record.seen_earlier = {
            place: seen.model_copy(update={"weights": {}}) for place, seen in studies.items() if seen.recordings
        }

    def save(self, models: list[str] | None = None) -> Callable[[], None]:
        """Merge into the file, which other commands may have changed meanwhile. Returns how to undo it."""
        path, preprocess = self._workspace.root / CHOICES, self.settings(PreprocessSettings)
        with self._workspace.lock("choices"):
            record = self._read()
            before = record.model_copy(deep=True)
            for stage in [*self._adopted, *self.chosen_now]:
                record.options[stage] = with_paths(self._options[stage], self.portable)
            record.workspace = str(self._workspace.root)
            record.config = self.portable(self._config_path) if self._config_path else None
            record.config_values = {stage: with_paths(values, self.portable) for stage, values in self._config.items()}
            if preprocess.source is None:
                record.default_source = self.portable(preprocess.folder)
            self._merge_seen(record, self._place(preprocess))
            if self.prepared != self.record.prepared:
                record.prepared = self.prepared
            if models is not None:
                places = preprocess.model_dump(mode="json") | {"source": preprocess.folder}
                record.models, record.trained_from = models, with_paths(places, self.portable)
            write_json(path, record.model_dump())

        def undo() -> None:
            with self._workspace.lock("choices"):
                if self._read() == record:
                    write_json(path, before.model_dump())

        return undo

    def carry_out(self, steps: Sequence[Step]) -> list[Artifact]:
        """Build the steps, and make these the current choices.

        They are stored first, so that `run` can finish a killed command. Bad input that stops every step undoes that.
        """
        workspace = self._workspace
        undo = self.save([step.key for step in steps if step.stage == "model"] or None)
        workspace.notes.save()
        try:
            stages = [(stage, list(alike)) for stage, alike in groupby(steps, lambda step: step.stage)]
            return [workspace.ensure(step) for stage, alike in stages for step in with_bar(stage, alike, "subject")]
        except CaiaError:
            if workspace.built.isdisjoint(step.key for step in steps):
                undo()
            raise
