"""Gives each trial of a recording its picture from a table, and accounts for every row and event."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stages.datasets.alignment import MOST_MISFITS, NONE, Fit, Line
from stages.datasets.breaks import is_stretch
from stages.datasets.evidence import Evidence, evidence_for, require_same_codes
from stages.datasets.fillers import fillers
from stages.datasets.ledger import tally
from stages.datasets.named import Run
from stages.datasets.onsets import AmbiguousError, Onsets, UnfitError, seconds_in, timed_columns, unit_of
from stages.datasets.ordering import Order, Pairs, is_legend, is_lookup
from stages.datasets.settings import SourceSettings
from stages.datasets.tables import Table, header_key, named_columns
from stages.datasets.trials import Continuous, Cut, Marker, Recording, Shown, Stretch
from stages.datasets.triggers import code_key, counted, one_for_each_place
from stages.errors import CaiaError, a_few

# caia holds out its own validation concepts, so a lab's go back into training.
SPLIT_WORDS = dict.fromkeys(["train", "training", "val", "valid", "validation"], "train") | {
    "test": "test",
    "testing": "test",
}
DURATIONS = {"duration": "", "durationms": "ms"} | dict.fromkeys(["durations", "durationsec"], "seconds")  # their units
DESCRIBING = {"kind": ["trialtype", "eventtype", "type", "description"], "duration": list(DURATIONS)}
# Why a row is no trial. One that should have been is LOST, and is also counted among its split's trials.
EMPTY, FILLER, TWICE, UNSENT = "no picture", "a fixation or other filler", "listed twice", "its code never occurs"
NO_ONSET, NO_EVENT, OUTSIDE, BAD = "no onset", "no event fits it", "outside the recording", "in a stretch marked bad"
LOST = (NO_ONSET, NO_EVENT, OUTSIDE, BAD)
NO_ROW = "no row fits it"  # why an event is no trial


def shown_in(table: Table) -> list[Shown | None]:
    """The picture of each row, or None for a row without one, such as a catch trial."""
    names, concepts, splits = (table.filled(role) for role in ("image", "concept", "split"))
    rows = [row for row, name in enumerate(names) if name]
    if not rows:
        raise CaiaError(f"{table.path} names no picture under '{table.name_of('image')}'. Fill that column in.")
    if unknown := [row for row in rows if splits[row] and splits[row].lower() not in SPLIT_WORDS]:
        raise table.refuse(unknown[0], "split", "not train or test. Correct it, or rename a column that is no split.")
    return [
        Shown(name, re.sub(r"[.,]0+$", "", concept.lower()), SPLIT_WORDS.get(split.lower(), "")) if name else None
        for name, concept, split in zip(names, concepts, splits, strict=True)
    ]


def with_events(recording: Recording, codes: Iterable[str]) -> Recording:
    """Return the recording with these codes as events, although they read like bad stretches, as 'bad_apple' does."""
    if not isinstance(recording, Continuous):
        return recording
    keys = set(map(code_key, codes))
    if not (events := {each for each in recording.stretches if code_key(each.text) in keys}):
        return recording
    markers = sorted([*recording.markers(), *(Marker(each.start, each.text) for each in events)])
    return replace(recording, markers=lambda: markers, stretches=sorted(set(recording.stretches) - events))


class _Matching:
    """`reasons` says why each row is no trial, or is '' while it may be one."""

    def __init__(self, recording: Recording, table: Table, settings: SourceSettings) -> None:
        self.settings, self.declared = settings, settings.dataset != "custom"
        table = table.with_roles(DESCRIBING)
        marks = [kind.startswith("BAD_") for kind in table.text("kind")]  # it may name the picture on the screen
        self.table = table = table.emptied("image", marks) if any(marks) else table
        by_order = settings.marker or {"trial", "code"} & {*named_columns(settings.columns)}
        rate = (isinstance(recording, Cut) and recording.recorded_rate) or recording.rate
        self.onsets = timed_columns(table, rate, settings.onset_unit, not isinstance(recording, Cut) and not by_order)
        self.logged = next(iter(self.onsets.values()), np.zeros(len(table)))
        names, kinds = np.array(table.text("image")), np.array(table.text("kind"))
        order = np.argsort(self.logged, kind="stable")
        order = order[names[order] != ""]
        filler = np.isin(names, list(fillers(names[order].tolist(), kinds[order].tolist())))
        self.pictures = shown_in(table.emptied("image", filler) if filler.any() else table)
        self.trials = np.array([picture is not None for picture in self.pictures])
        self.reasons = np.where(self.trials, "", np.where(filler, FILLER, EMPTY)).astype(object)
        self.recording = with_events(recording, [*np.array(table.text("code"))[self.trials], *settings.marker])
        self.evidence = evidence_for(self.recording, table, self.trials, settings.marker, bool(self.onsets))

    def run(self) -> Run:
        recording = self.recording
        if self.onsets and isinstance(recording, Continuous):
            try:
                return self._in_signal(recording)
            except CaiaError:  # times that are too coarse to place a trial do not outweigh a whole sequence of codes
                if not Order(recording, self.table, self.pictures, self.evidence, self.onsets).agrees_wholly():
                    raise
                self.reasons[self.trials], self.onsets = "", {}
        if self.onsets and isinstance(recording, Cut) and (times := recording.onsets) is not None:
            try:
                return self._among_epochs(times)
            except CaiaError as error:
                # Epochs know which of them were rejected, and may have been given made-up times.
                if not isinstance(error, AmbiguousError) and np.ptp(np.diff(times)) > 1e-6:
                    raise
                self.reasons[self.trials] = ""
        return self._by_order()

    def _timed(self) -> Onsets:
        """Set aside the rows that have no time, or that repeat another."""
        self.reasons[self.trials & np.isnan(self.logged)] = NO_ONSET
        first: dict[tuple[float, Shown | None], int] = {}
        for row in np.flatnonzero(self.reasons == "").tolist():
            if first.setdefault((self.logged[row], self.pictures[row]), row) != row:
                self.reasons[row] = TWICE
        trials, unit, asked = self.reasons == "", self.settings.onset_unit, bool(self.settings.marker)
        return Onsets(self.recording, self.table, self.onsets, trials, unit, self.declared, asked)

    def _paired(self, placed: Fit) -> Pairs:
        rows = np.flatnonzero(placed.events != NONE).tolist()
        return self._checked([(self.evidence.markers[placed.events[row]].place, row) for row in rows], MOST_MISFITS)

    def _checked(self, pairs: Pairs, allowed: float) -> Pairs:
        if not any(self.evidence.codes):
            code_at = dict(self.evidence.markers)
            trials = sorted((place, row) for place, row in pairs if self.trials[row])
            rows, sent = np.array([row for _, row in trials], int), [code_at[place] for place, _ in trials]
            require_same_codes(self.recording, self.table, rows, sent, self.declared, allowed)
        return pairs

    def _drop_bad_epochs(self, recording: Cut) -> None:
        for start, stop, _ in self._marked_bad(self.logged) if self.onsets else []:
            touched = (self.logged + recording.times[0] < stop) & (self.logged + recording.times[-1] >= start)
            self.reasons[touched & (self.reasons == "")] = BAD

    def _among_epochs(self, times: np.ndarray) -> Run:
        in_time = sorted(self.evidence.markers, key=lambda marker: times[marker.place])
        self.evidence = self.evidence._replace(markers=in_time)
        pairs = self._paired(self._timed().at_events(self.evidence))
        return self._finished(pairs, pairs)

    def _placed(self, onsets: Onsets) -> Fit:
        markers, codes, named = self.evidence
        if markers and (named or onsets.mark_pictures(markers)):
            try:
                return onsets.at_events(self.evidence)
            except CaiaError as error:
                if self.declared and any(codes):  # MNE-BIDS numbers a table's events anew
                    anew = Evidence(one_for_each_place(self.recording.markers()), [""] * len(codes), False)
                    with suppress(CaiaError):
                        if not (placed := onsets.at_events(anew)).lines:
                            self.evidence = anew
                            return placed
                may_be_responses = self.declared and not named and isinstance(error, UnfitError)
                if not (may_be_responses and onsets.are_responses(markers)):
                    raise
        if not named:
            onsets.require_no_other_clock(one_for_each_place(self.recording.markers()))
        self.evidence = self.evidence._replace(markers=[])
        return onsets.as_they_are()

    def _in_signal(self, recording: Continuous) -> Run:
        onsets, logged = self._timed(), self.logged
        placed = self._placed(onsets)
        known = np.flatnonzero(onsets.trials & np.isfinite(placed.seconds) & np.isfinite(logged))
        known = known[np.argsort(logged[known], kind="stable")]
        scale = np.median(np.diff(placed.seconds[known]) / np.diff(logged[known]).clip(1e-9)) if len(known) > 1 else 1
        expected = scale * logged + np.interp(logged, logged[known], (placed.seconds - scale * logged)[known])
        outside = (expected < 0) | (expected > recording.samples / recording.rate)
        self.reasons[onsets.trials & np.isnan(placed.seconds) & outside] = OUTSIDE
        rate = recording.rate
        bad = [Stretch(round(a * rate), round(b * rate), text) for a, b, text in self._marked_bad(expected)]
        self.recording = replace(recording, stretches=[*recording.stretches, *bad])
        places = np.rint(placed.seconds[known] * recording.rate).astype(int).tolist()
        return self._finished(zip(places, known.tolist(), strict=True), self._paired(placed), placed.lines)

    def _marked_bad(self, starts: np.ndarray) -> list[tuple[float, float, str]]:
        """Return the bad stretches and breaks that are rows of the table, in seconds. `starts` has each row's."""
        table, kinds, codes = self.table, self.table.text("kind"), self.table.text("code")
        rows = np.flatnonzero((self.reasons == EMPTY) & np.isfinite(starts)).tolist()
        texts = {row: text for row in rows for text in (codes[row], kinds[row]) if is_stretch(text)}
        lengths = np.zeros(len(table))
        if texts and "duration" in table:
            of_onsets = unit_of(table, "onset", self.settings.onset_unit) if "onset" in table else "seconds"
            unit = DURATIONS[header_key(table.name_of("duration"))] or of_onsets
            lengths = np.nan_to_num(seconds_in(table, "duration", self.recording.rate, unit, lengths > 0))
        return [(starts[row], starts[row] + lengths[row], text) for row, text in texts.items()]

    def _by_order(self) -> Run:
        recording, table, asked = self.recording, self.table, self.settings.marker
        # An unknown column may hold the codes, and then the rows need not be in the order shown.
        unknown = table.path != recording.path and sum(map(bool, table.header)) > len({*table.roles} - {*DESCRIBING})
        placed = self.onsets or asked or "trial" in table or "code" in table
        if not placed and (isinstance(recording, Continuous) or (unknown and recording.markers())):
            raise CaiaError(
                f"{table.path} has no onset, trial or code column, only: {a_few(table.header, 25)}. Point one out, as "
                "in --columns code=HEADER. If the rows are the trials in order, name the codes that mark a picture "
                f"with --marker: {recording.path.name} has {counted(recording.markers())}."
            )
        if not any(self.evidence.codes) and not asked and recording.markers() and is_lookup(table):
            raise CaiaError(
                f"{recording.path} has none of the codes in {table.path} ({a_few(dict.fromkeys(table.text('code')))}). "
                f"It has {counted(recording.markers())}. Put those in the table."
            )
        order = Order(recording, table, self.pictures, self.evidence, self.onsets)
        if pairs := order.by_codes():
            if is_legend(table):
                self.reasons[self.trials & ~np.isin(np.arange(len(table)), [row for _, row in pairs])] = UNSENT
            return self._finished(pairs, pairs)
        pairs = self._checked(order.by_count(self.reasons == FILLER, isinstance(recording, Cut) and not asked), 0)
        if isinstance(recording, Cut) and recording.onsets is None and "onset" in self.onsets:
            (places, rows), times = np.array(pairs).T, np.full(recording.count, np.nan)
            times[places] = self.onsets["onset"][rows]
            if np.isfinite(times[places[self.trials[rows]]]).all():
                self.recording = replace(recording, onsets=times)
        return self._finished(pairs, pairs)

    def _row_at(self, placed: Iterable[tuple[int, int]]) -> dict[int, int]:
        """Return each trial's row by its place, and give every other row its reason."""
        table, row_at, unplaced = self.table, dict[int, int](), self.reasons == ""
        for place, row in ((place, row) for place, row in placed if self.reasons[row] == ""):
            if self.pictures[row_at.setdefault(place, row)] != self.pictures[row]:
                raise CaiaError(
                    f"{table.path} gives one event of {self.recording.path.name} to both line "
                    f"{table.lines[row_at[place]]} and line {table.lines[row]}. If it covers several recordings, name "
                    "them in a 'recording' column."
                )
            self.reasons[row], unplaced[row] = "" if row_at[place] == row else TWICE, False
        self.reasons[unplaced] = NO_EVENT
        return row_at

    def _finished(self, placed: Iterable[tuple[int, int]], paired: Pairs, lines: Sequence[Line] = ()) -> Run:
        """Return the run. `placed` has the trials' places and rows, and `paired` the events'."""
        if isinstance(self.recording, Cut):
            self._drop_bad_epochs(self.recording)
        recording, row_at, (markers, _, named) = self.recording, self._row_at(placed), self.evidence
        fate = {place: self.reasons[row] for place, row in paired}
        fate |= {place: "" for place, row in paired if self.reasons[row] == ""}
        codes = {code for place, code in markers if place in fate}
        events = sorted({place for place, code in markers if named or code in codes})
        alignment = {"rows": tally(self.reasons), "events": tally(fate.get(place, NO_ROW) for place in events)}
        if lines:
            drift = max(lines, key=lambda line: line.seconds).drift
            clock = {"offset": round(lines[0].offset, 4), "drift_ppm": round(1e6 * drift), "jumps": len(lines) - 1}
            alignment["clock"] = {"recording": recording.path.name} | clock
        places, rows = sorted(row_at), zip(self.pictures, self.reasons, strict=True)
        return Run(
            replace(recording, alignment=alignment),
            np.array(places, int),
            [picture for place in places if (picture := self.pictures[row_at[place]])],
            [(picture, reason) for picture, reason in rows if picture and reason in LOST],
        )


def match(recording: Recording, table: Table, settings: SourceSettings) -> Run:
    """Return the place and the picture of each trial, from all that the table and the recording's events say."""
    table.require("image", *named_columns(settings.columns))
    return _Matching(recording, table, settings).run()
