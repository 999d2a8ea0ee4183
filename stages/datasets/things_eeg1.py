"""THINGS-EEG1 (Grootswagers et al. 2022): a BIDS data set with its own columns and its own split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stages.datasets.bids import Bids
from stages.datasets.catalogue import ThingsCatalogue, name_without_number
from stages.datasets.labels import held_out
from stages.datasets.matching import match
from stages.datasets.named import Run
from stages.datasets.tables import Table
from stages.datasets.trials import Continuous, Recording, Shown
from stages.datasets.triggers import code_key
from stages.settings import subject_name

COLUMNS = {
    "image": ["stim", "stimfile", "stimname"],
    "onset": ["onset"],
    "sample": ["sample"],
    "validation": ["isteststim"],
}
LONGEST_STEP = 10  # pictures come every 0.1 s, which is 100 samples
NO_VALIDATION = (
    "This subject has no validation block. One picture each of seeded held-out concepts was tested instead, "
    "in single trials, so the score is not comparable with other subjects'."
)


class ThingsEeg1(Bids):
    def _absent(self) -> str:
        return (
            f"Found no THINGS-EEG1 recordings (such as sub-02/eeg/sub-02_task-rsvp_eeg.vhdr) in {self.root}. "
            f"Pass their folder with --source, or run: {self.settings.download_command()}"
        )

    def _catalogue(self) -> ThingsCatalogue:
        return self._things_catalogue()

    @property
    def unusable(self) -> Mapping[str, str]:
        path, flagged = self.root / "participants.tsv", []
        if path.exists():
            table = Table.read(path, {"subject": ["participantid"], "exclude": ["exclude"]})
            rows = zip(table.text("subject"), table.text("exclude"), strict=True)
            flagged = [subject_name(subject) for subject, flag in rows if subject and code_key(flag) == "1"]
        return dict.fromkeys(flagged, "excluded by participants.tsv") | dict(super().unusable)

    def _wanted(self) -> dict[str, list[str]]:
        return COLUMNS

    def _run(self, recording: Recording, events: Table) -> Run:
        assert isinstance(recording, Continuous)
        events.require("onset")
        # Before version 1.2.0 of the data set, onsets were in samples.
        onsets = events.numbers("onset", needed=np.zeros(len(events), bool))
        in_samples = len(events) > 1 and np.nanmedian(np.diff(onsets)) > LONGEST_STEP
        unit = self.settings.onset_unit or ("samples" if in_samples else "seconds")
        run = match(recording, events, self.settings.model_copy(update={"onset_unit": unit}))
        recording = run.recording
        flags = zip(events.text("image"), events.text("validation"), strict=True)
        tested = {name for name, flag in flags if code_key(flag) in ("1", "true")}
        concept_of = {picture.name: name_without_number(picture.name) for picture in run.shown}
        if not tested:
            concepts = held_out(set(concept_of.values()), None, 0)
            tested = set(
                {concept: name for name, concept in sorted(concept_of.items()) if concept in concepts}.values()
            )
            recording = replace(recording, cautions=(*recording.cautions, NO_VALIDATION))

        def labelled(picture: Shown) -> Shown:
            return Shown(picture.name, name_without_number(picture.name), "test" if picture.name in tested else "train")

        lost = [(labelled(picture), why) for picture, why in run.lost]
        return Run(recording, run.places, list(map(labelled, run.shown)), lost)
