"""An exported model and a gallery, ready for recordings."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stages.datasets.channels import matched
from stages.datasets.events import Data, events_in, recording_of
from stages.datasets.settings import SourceSettings
from stages.datasets.trials import Continuous, Recording
from stages.dsp.whitening import shrunk_covariances, whitener
from stages.errors import CaiaError
from stages.portable.chain import Chain, fingerprint
from stages.portable.events import events_of, none_usable, trials_at
from stages.portable.folder import read_model
from stages.portable.gallery import gallery_rows
from stages.portable.ranking import Evidence, Ranker, Ranking
from stages.portable.settings import DecodeSettings
from stages.preprocess.artifact import channel_rows
from stages.preprocess.mixing import info_of
from stages.preprocess.timing import EPOCH
from stages.preprocess.vetting import odd_in
from stages.workspace import DEFAULT_WORKSPACE, WORKSPACE_VARIABLE
from stages.workspace.store import Workspace

log = logging.getLogger("caia")

FEWEST_TO_RECALIBRATE = 20


class Decoder:
    """`model` is a folder that 'caia export-model' wrote. The gallery's features are cached in `workspace`."""

    def __init__(
        self,
        model: str | Path,
        gallery: str | Path,
        workspace: str | Path | None = None,
        device: str = "auto",
        bad_channels: Sequence[str] = (),
    ) -> None:
        self.model = read_model(Path(model).expanduser())
        self.signal = self.model.card.signal.with_bad(bad_channels)
        cache = Workspace(Path(workspace or os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE))
        self.ranker = Ranker(self.model, *gallery_rows(self.model, Path(gallery), cache, device))
        self.pictures = self.ranker.pictures
        self._taught: np.ndarray | None = None

    def _reading(self, options: dict[str, Any]) -> SourceSettings:
        return SourceSettings.checked({"dataset": "custom", "sensors": self.signal.kind, **options})

    def chain(self, recording: Recording) -> Chain:
        return Chain(recording, self.signal, self.model.whitener, self._taught)

    def recalibrate(self, data: Data, **options: Any) -> None:
        """Whiten by the noise in these trials from now on. They need no labels, and must not be those decoded."""
        signal, settings = self.signal, self._reading(options)
        if not signal.whitens:
            raise CaiaError("caia did not whiten this model's trials, so there is no whitener to recalibrate.")
        recording = recording_of(data, settings)
        # The whitener would amplify what it never saw of these channels, so they stay interpolated.
        own = matched(signal.sensors, recording.channels)
        signal = signal.with_bad([name for name in own if own[name] in info_of(recording)["bads"]])
        covariance, count = np.zeros((len(signal.inputs),) * 2), 0
        if isinstance(recording, Continuous) and not (settings.table or recording.markers()):  # a run at rest
            places = list(range(0, recording.samples, round(recording.rate)))
        else:
            recording, markers = events_in(recording, settings)
            places = [marker.place for marker in markers]
        signal = signal.with_bad(odd_in(recording, places, list(own), signal.span, signal.settings))
        noise = 0.0, min(signal.span[1], EPOCH[1] - 1 / signal.rate)
        unwhitened = signal.model_copy(update={"window": noise, "typical_size": None})
        chain = Chain(recording, unwhitened, np.eye(len(signal.inputs)))
        for trial in trials_at(recording, chain, places):
            if isinstance(trial, np.ndarray):
                covariance, count = covariance + shrunk_covariances(trial[None])[0], count + 1
        if count < FEWEST_TO_RECALIBRATE or not covariance.any():
            raise CaiaError(
                f"{recording.path} has {count * bool(covariance.any())} usable trials, and a whitener needs "
                f"{FEWEST_TO_RECALIBRATE}. Record more, or do not recalibrate."
            )
        rows = channel_rows(signal.channels, signal.inputs)
        self.model = replace(self.model, whitener=whitener(covariance / count)[rows].astype(np.float32))
        self.signal = signal
        finished = trials_at(recording, Chain(recording, signal, self.model.whitener), places)
        self._taught = np.array([fingerprint(trial) for trial in finished if isinstance(trial, np.ndarray)])

    def rankings(
        self, data: Data, repetitions: int | None = 1, top: int = 5, last: bool = False, **options: Any
    ) -> Iterator[Ranking]:
        """As `decode`, one at a time."""
        asked, settings = DecodeSettings.checked({"repetitions": repetitions, "top": top}), self._reading(options)
        evidence, top = Evidence(asked.repetitions), asked.top
        recording = recording_of(data, settings)
        for caution in recording.cautions:
            log.warning("warning: %s", caution)
        (recording, markers), problems = events_in(recording, settings), []
        trials = trials_at(recording, self.chain(recording), [marker.place for marker in markers])
        latest: dict[str, Any] = {}
        with threadpool_limits(1, "blas"):  # its threads would spin while PyTorch's work
            for event, trial in zip(events_of(recording, markers), trials, strict=True):
                if not isinstance(trial, np.ndarray):
                    problems.append(trial)
                    yield Ranking(*event, problem=str(trial))
                elif last:
                    latest[event.marker] = event, *evidence.add(event.marker, trial)
                else:
                    yield self.ranker.rank(event, *evidence.add(event.marker, trial), top)
            for event, mean, count in sorted(latest.values(), key=lambda entry: entry[0].number):
                yield self.ranker.rank(event, mean, count, top)
        if len(problems) == len(markers):
            raise none_usable(recording, problems)

    def decode(
        self, data: Data, repetitions: int | None = 1, top: int = 5, last: bool = False, **options: Any
    ) -> list[Ranking]:
        """A ranking for each event of MNE `Epochs`, of a `Raw`, or of a file.

        Each is from the mean of its marker's latest `repetitions` trials, or with None of all so far. With `last`,
        only each marker's final one is given. `options` are those of 'caia decode' that find events, as `marker`.
        """
        return list(self.rankings(data, repetitions, top, last, **options))
