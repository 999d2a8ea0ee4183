"""Scores any signals against any of a model's pictures."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stages.features.artifact import picture_rows
from stages.hardware import pick_device
from stages.model.codes import Codes
from stages.model.mixture import Member, Mixture
from stages.parallel import duration, progress
from stages.train.artifact import load_model
from stages.train.data import code_pictures
from stages.workspace.artifact import Artifact

log = logging.getLogger("caia")

WORTH_A_WARNING = 60  # seconds


def is_costly(model: Artifact) -> bool:
    """Whether each pair of a query and a candidate takes a pass through an image network."""
    settings = model.manifest.settings
    return bool(settings["blend"] == "pixels" and settings["attention"] and settings["protocol"] != "paired")


class Scorer:
    def __init__(self, model: Artifact, model_inputs: Mapping[str, Artifact], device: str = "auto") -> None:
        self.pictures, self.model = picture_rows(model_inputs), load_model(model)
        self.paired = model.manifest.settings["protocol"] == "paired"
        # Cached models take a moment anywhere, and the processor gives the same digits everywhere.
        accelerated = model.manifest.settings["blend"] == "pixels" and (
            device != "auto" or model.info["device"] != "cpu"
        )
        self._device = pick_device(device if accelerated else "cpu")
        self._galleries: dict[Member, tuple[np.ndarray, Any]] = {}

    def _gallery(self, decoder: Member, rows: np.ndarray) -> Any:
        """The last one is kept: reading scattered rows of a large set takes longer than scoring them."""
        if decoder not in self._galleries or not np.array_equal(self._galleries[decoder][0], rows):
            codes = Codes(*(part.to(self._device) for part in code_pictures(decoder.coder, self.pictures, rows)))
            self._galleries[decoder] = rows, decoder.to(self._device).gallery(codes)
        return self._galleries[decoder][1]

    def _of_member(self, decoder: Member, signals: Tensor, rows: np.ndarray, at_once: int) -> Tensor:
        gallery = self._gallery(decoder, rows)
        if self.paired:
            return decoder.compare(decoder.align(signals), gallery, paired=True)[0]
        if at_once > 1:
            return torch.cat([decoder.compare(decoder.align(part), gallery)[0] for part in signals.split(at_once)])
        scores, started = [], time.perf_counter()
        with progress("scoring", len(signals), "query") as bar:
            for signal in signals:  # one at a time, so that not even rounding can depend on the others
                scores.append(decoder.compare(decoder.align(signal[None].clone()), gallery)[0].cpu())
                if len(scores) == 1 and (seconds := (time.perf_counter() - started) * len(signals)) > WORTH_A_WARNING:
                    log.info("expected time: %s", duration(seconds))
                bar.update()
        return torch.cat(scores)

    @torch.no_grad()
    def _of_members(
        self, model: Mixture, signals: np.ndarray, images: Sequence[str] | np.ndarray, at_once: int
    ) -> list[Tensor]:
        rows, copy_of = self.pictures.rows_of(images), np.arange(len(images))
        if not self.paired:  # copies of one picture are scored once, so that they tie exactly
            rows, copy_of = np.unique(rows, return_inverse=True)
        queries = torch.from_numpy(np.ascontiguousarray(signals, np.float32)).to(self._device)
        return [self._of_member(member, queries, rows, at_once).cpu()[:, copy_of] for member in model.members]

    def scores(self, signals: np.ndarray, images: Sequence[str] | np.ndarray, at_once: int = 1) -> np.ndarray:
        """(queries, candidates). Under the paired protocol, candidate j is fused with query j.

        Several queries `at_once` are much faster, but may round differently from the scores that are reported.
        """
        model = self.model.in_use()
        return model.join(self._of_members(model, signals, images, at_once)).numpy()

    def with_parts(self, signals: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the same scores, and each part's own if the model has two."""
        scores = self._of_members(self.model, signals, images, 1)
        parts = {name: part.numpy() for name, part in self.model.parts(scores).items()}
        return self.model.join(scores).numpy(), parts if len(parts) > 1 else {}
