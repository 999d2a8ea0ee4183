"""Places a table's rows in a recording by their onsets, checked against the events that mark the pictures."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stages.datasets.alignment import (
    ANY,
    DISPLAY_DELAY,
    LONGEST_LOG,
    NONE,
    SAME_CLOCK,
    TOLERANCE,
    Clocks,
    Fit,
    MisfitError,
    Stream,
    TooManyError,
    numbered,
    spacing,
)
from stages.datasets.evidence import Evidence
from stages.datasets.tables import Table, header_key
from stages.datasets.trials import Continuous, Marker, Recording
from stages.datasets.triggers import CUE, NO_PICTURE, bearing, code_key, counted
from stages.errors import CaiaError

TIMED = ("onset", "sample")
SLOWEST_RESPONSE = 2  # seconds
FEWEST_EVENTS = 8
TRUST = "If no event marks a picture and the onsets count from the recording's start, pass --marker none."


class UnfitError(CaiaError):
    """The onsets fit the events on no clock."""


class AmbiguousError(CaiaError):
    """The onsets fit the events in several ways."""


def unit_of(table: Table, role: str, chosen: str | None) -> str:
    header = header_key(table.name_of(role))
    stated = "samples" if "sample" in header else "ms" if header.endswith("ms") else "seconds"
    return "samples" if role == "sample" else chosen or stated


def seconds_in(table: Table, role: str, rate: float, unit: str, needed: np.ndarray | None = None) -> np.ndarray:
    return table.numbers(role, unit != "seconds", needed) / {"samples": rate, "ms": 1000, "seconds": 1}[unit]


def timed_columns(table: Table, rate: float, unit: str | None, strict: bool) -> dict[str, np.ndarray]:
    """Return the seconds in each column of times, with NaN for an empty cell.

    If `strict`, the first must hold nothing else. Any other that holds something else is no evidence.
    """
    columns: dict[str, np.ndarray] = {}
    for role in (role for role in TIMED if role in table):
        needed = np.array(list(map(all, zip(table.text("image"), table.text(role), strict=True))))
        try:
            if needed.any():
                columns[role] = seconds_in(table, role, rate, unit_of(table, role, unit), needed)
        except CaiaError:
            if strict and not columns:
                raise
    return columns


@dataclass(frozen=True)
class Onsets:
    """`trials` marks the rows that have a picture and a time. A `declared` table is from BIDS."""

    recording: Recording
    table: Table
    columns: dict[str, np.ndarray]
    trials: np.ndarray
    unit: str | None
    declared: bool
    asked: bool  # whether --marker names the events

    @property
    def _logged(self) -> np.ndarray:
        """The seconds in the first column of times."""
        return next(iter(self.columns.values()))

    @property
    def _pace(self) -> float:
        return spacing(np.sort(self._logged[self.trials]))

    def _origins(self, role: str) -> list[np.ndarray]:
        """Return the column in seconds of signal, for each point that it may count from."""
        recording, seconds = self.recording, self.columns[role]
        origins = [seconds]
        if isinstance(recording, Continuous) and recording.first_sample:
            origins.append(seconds - recording.first_sample / recording.rate)
        if isinstance(recording, Continuous) and recording.records and role == "onset":
            recorded, paused = recording.records.recorded(seconds)
            origins += [] if np.allclose(recorded, seconds, equal_nan=True) else [np.where(paused, np.nan, recorded)]
        return origins

    def _rescaled(self, role: str, events: Stream) -> Iterator[np.ndarray]:
        """Yield the column in the unit that it states, and in others if it is far longer than the recording."""
        seconds = self.columns[role]
        longer = np.ptp(seconds[np.isfinite(seconds)]) / max(np.ptp(events.times), 1)
        yield seconds
        if role == "onset" and not self.unit and longer > LONGEST_LOG:
            yield from (seconds / scale for scale in (1000, self.recording.rate))

    def _orders(self, seconds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield rows and their times: by time, then as listed if the clock starts again in each block."""
        rows = np.flatnonzero(np.isfinite(seconds))
        by_time = rows[np.argsort(seconds[rows], kind="stable")]
        yield by_time, seconds[by_time]
        if "trial" in self.table:
            numbers = self.table.numbers("trial", needed=np.zeros(len(seconds), bool))[rows]
            rows = rows[np.argsort(numbers)] if len(np.unique(numbers)) == len(rows) else rows
        steps = np.diff(seconds[rows], prepend=seconds[rows[0]])
        if 0 < (steps < 0).sum() <= len(rows) / 8:
            yield rows, seconds[rows[0]] + np.cumsum(np.where(steps < 0, 60, steps))

    def _clocks(self, seconds: np.ndarray, codes: np.ndarray, events: Stream) -> Iterator[tuple[np.ndarray, Clocks]]:
        """Yield each reading of the rows. The other rows, such as catch trials, help only if they have events too."""
        recording = self.recording
        length = recording.samples / recording.rate if isinstance(recording, Continuous) else np.inf
        for rows, times in self._orders(seconds) if np.isfinite(seconds[self.trials]).any() else []:
            trials = self.trials[rows]
            crowded = np.diff(times, prepend=-np.inf, append=np.inf) < 2 * TOLERANCE
            kept = trials | ~(crowded[:-1] | crowded[1:])  # two rows must not share an event
            for used in [kept, trials][: 1 + (kept != trials).any()] if (np.diff(times[trials]) > 0).all() else []:
                log = Stream(codes[rows], times).only(used)
                yield rows[used], Clocks(log, trials[used], events, 1 / recording.rate, length, self.declared)

    def _fit(self, role: str, codes: np.ndarray, events: Stream, named: bool) -> Fit | None:
        """Return None if the rows have no order."""

        def placed(rows: np.ndarray, fit: Fit) -> Fit:
            seconds, paired = np.full(len(codes), np.nan), np.full(len(codes), NONE)
            seconds[rows], paired[rows] = fit.seconds, fit.events
            return Fit(paired, seconds, fit.lines)

        rescaled = list(self._rescaled(role, events))
        for seconds in [*rescaled, *self._origins(role)[1:]]:
            for rows, clocks in self._clocks(seconds, codes, events):
                if fit := clocks.as_they_are():
                    return placed(rows, fit)
        errors = []
        for seconds in rescaled:
            for rows, clocks in self._clocks(seconds, codes, events):
                try:
                    found = placed(rows, clocks.fit())
                except MisfitError as error:
                    error.row = int(rows[error.row])
                    errors.append(error)
                    continue
                if found.lines and not named:
                    self._require_no_rival(found, seconds, events)
                if found.lines and not self.asked and (self.declared or not named):
                    self._require_no_lead(role, found, seconds)
                return found
        if errors:
            raise errors[0]
        return None

    def _require_no_rival(self, placed: Fit, seconds: np.ndarray, events: Stream) -> None:
        """A fixation or a picture's end keeps time with the pictures as well as their own trigger does."""
        first, others = int((self.trials & (placed.events != NONE)).argmax()), np.ones(len(events.times), bool)
        others[placed.events[placed.events != NONE]] = False
        if 2 * others.sum() < self.trials.sum():
            return
        for _, clocks in self._clocks(seconds, np.full(len(seconds), ANY), events.only(others)):
            try:
                clocks.fit()
            except MisfitError as error:
                if not error.ambiguous and error.share < 0.6:
                    continue
            raise MisfitError(first, ambiguous=True)

    def _require_no_lead(self, role: str, placed: Fit, seconds: np.ndarray) -> None:
        """Events at a fixed distance within each trial may be cues, and the onsets right as they are."""
        offset, drift, length = placed.lines[0]
        steady = len(placed.lines) == 1 and abs(drift) * length < SAME_CLOCK
        if steady and abs(offset) < spacing(np.sort(seconds[self.trials])):
            raise self.table.refuse(
                int(self.trials.argmax()),
                role,
                f"and every onset lies {abs(offset):.3g} s {'before' if offset > 0 else 'after'} an event of "
                f"{self.recording.path.name}. If those events mark the pictures, the table is on another clock: name "
                f"their codes with --marker. {TRUST}",
            )

    def _refusal(self, role: str, error: MisfitError) -> CaiaError:
        name, events = self.recording.path.name, counted(self.recording.markers())
        if isinstance(error, TooManyError):
            return CaiaError(
                f"The {len(self.table):,} rows of {self.table.path} differ from the events of {name} ({events}) in too "
                "many places to align. Name the codes that mark a picture with --marker, or split the recording."
            )
        if error.ambiguous:
            problem = (
                f"which fits several events of {name} equally well, so the table is on another clock that cannot be "
                f"found. It has {events}. Name the codes that mark a picture with --marker, or add each trial's code "
                "to the table. If triggers at the start or end were lost, remove those trials from the table."
            )
            return AmbiguousError(str(self.table.refuse(error.row, role, problem)))
        problem = (
            f"the first of too many trials that fit no event of {name}, on any clock. It has {events}. Check that the "
            f"table is this recording's, and name the codes that mark a picture with --marker. {TRUST}"
        )
        return UnfitError(str(self.table.refuse(error.row, role, " ".join([problem, *self.recording.cautions]))))

    def at_events(self, evidence: Evidence) -> Fit:
        """Fit each column of times to the events. Those that fit must agree."""
        times = np.asarray(self.recording.seconds_at(np.array([marker.place for marker in evidence.markers])))
        codes, its_codes = numbered(evidence.codes, [marker.code for marker in evidence.markers])
        fits, errors = {}, []
        first, *others = self.columns.values()
        are_one = all(np.allclose(first, each, 0, 1 / self.recording.rate, equal_nan=True) for each in others)
        for role in list(self.columns)[: 1 if are_one else None]:
            try:
                fits[role] = self._fit(role, codes, Stream(its_codes, times), evidence.named)
            except MisfitError as error:
                errors.append(self._refusal(role, error))
            except CaiaError as error:
                errors.append(error)
        found = [(role, fit) for role, fit in fits.items() if fit]
        if not found:
            raise errors[0] if errors else self._shared_onset()
        self._require_agreement([fit.seconds for _, fit in found], 0.11)
        return found[0][1]

    def _shared_onset(self) -> CaiaError:
        role, seconds = next(iter(self.columns.items()))
        rows = np.flatnonzero(self.trials)[np.argsort(seconds[self.trials], kind="stable")]
        return self.table.refuse(
            int(rows[1 + np.diff(seconds[rows]).argmin()]),
            role,
            "as on an earlier line with another picture. If it covers several recordings, name them in a 'recording' "
            "column.",
        )

    def _require_agreement(self, seconds: Sequence[np.ndarray], within: float) -> None:
        if len(rows := np.flatnonzero(self.trials & (np.abs(seconds[0] - seconds[-1]) > within))):
            apart = abs(seconds[0] - seconds[-1])[rows[0]]
            raise self.table.refuse(
                int(rows[0]),
                "onset",
                f"which is {apart:.3g} s from its '{self.table.name_of('sample')}' in {self.recording.path.name}, and "
                "the recording's events do not say which is right. Remove the column that is wrong.",
            )

    def _apart(self, rows: np.ndarray, markers: Sequence[Marker]) -> np.ndarray:
        """Return the seconds from the latest of these rows to each event."""
        onsets = np.sort(self._logged[rows])
        times = np.array([marker.place for marker in markers]) / self.recording.rate
        return times - np.r_[-np.inf, onsets][np.searchsorted(onsets, times + SAME_CLOCK)]

    def mark_pictures(self, markers: Sequence[Marker]) -> bool:
        """Tell whether events of unknown codes must be taken for the pictures' own."""
        pace = spacing(np.array([marker.place for marker in markers]) / self.recording.rate)
        at_pace = len(markers) >= FEWEST_EVENTS and 0.5 < pace / self._pace < 2
        if 2 * len(markers) < self.trials.sum() and not at_pace:
            return False
        others = ~self.trials & np.isfinite(self._logged)  # such as cues and responses, which the events may be
        met = (self._apart(self.trials, markers) < DISPLAY_DELAY).mean()
        return bool(met > 0.2 or (self._apart(others, markers) < SAME_CLOCK).mean() < 0.8)

    def are_responses(self, markers: Sequence[Marker]) -> bool:
        """Reaction times vary, but less than a trial's length, and do not wander as the times of another run would."""
        lags = self._apart(self.trials, markers)
        lags = lags[lags < SLOWEST_RESPONSE]
        return len(lags) > 0.9 * len(markers) and TOLERANCE < lags.std() < min(np.diff(lags).std(), self._pace / 5)

    def _on_another_clock(self, row: int, markers: Sequence[Marker], advice: str) -> CaiaError:
        problem = f"on another clock than the events of {self.recording.path.name} ({counted(markers)}). {advice}"
        return self.table.refuse(row, next(iter(self.columns)), problem)

    def require_no_other_clock(self, markers: Sequence[Marker]) -> None:
        """Refuse onsets that these events contradict, although none is known to mark a picture."""
        codes = np.array([code_key(code) for code in self.table.text("code")])
        listed = bearing(markers, set(codes[~self.trials].tolist()) - set(codes[self.trials].tolist()))
        rows = np.isin(codes, [marker.code for marker in listed]) & np.isfinite(self._logged)
        if rows.sum() > 2 and (self._apart(rows, listed) < DISPLAY_DELAY).sum() < min(rows.sum(), len(listed)) / 2:
            raise self._on_another_clock(int(rows.argmax()), listed, "Move the onsets to the recording's clock.")
        placed = None
        with suppress(CaiaError):
            if 2 * len(markers) >= self.trials.sum():
                placed = replace(self, asked=True).at_events(Evidence(markers, [""] * len(self.table), True))
        if placed and placed.lines:
            row = int((self.trials & (placed.events != NONE)).argmax())
            is_response = NO_PICTURE.search(code := markers[placed.events[row]].code.lower()) and not CUE.search(code)
            if is_response or abs(placed.lines[0].offset) > spacing(
                np.sort(placed.seconds[np.isfinite(placed.seconds) & self.trials])
            ):
                advice = (
                    "Name the code that keeps time with the pictures with --marker, and its lead with --trigger-delay."
                )
                raise self._on_another_clock(row, markers, advice)

    def as_they_are(self) -> Fit:
        """Take the onsets from the table alone, where no event marks the pictures."""
        recording, role = self.recording, next(iter(self.columns))
        assert isinstance(recording, Continuous)
        origins, length = self._origins(role), recording.samples / recording.rate
        within = SAME_CLOCK + 1 / recording.rate

        def inside(seconds: np.ndarray) -> np.ndarray:
            return ((seconds >= 0) & (seconds <= length))[self.trials]

        possible = [seconds for seconds in origins if inside(seconds).all()] or origins
        if len(self.columns) > 1:
            ratios = (self.columns["sample"] / np.maximum(origins[0], 1e-9))[self.trials]
            rescaled = self.columns["sample"] / np.nanmedian(ratios)  # it may be from before the signal was resampled
            for seconds in possible:
                for other in [*self._origins("sample"), *([rescaled] if abs(np.nanmedian(ratios) - 1) > 0.02 else [])]:
                    if not (np.abs(seconds - other)[self.trials] > within).any():
                        return self._unmarked(seconds, inside(seconds))
            self._require_agreement([possible[0], self.columns["sample"]], within)
        counts_from_start = unit_of(self.table, role, self.unit) != "samples" and not recording.records
        if len(possible) > 1 and not (counts_from_start and inside(origins[0]).all()):
            why = "was paused" if recording.records else f"numbers its first sample {recording.first_sample}"
            raise CaiaError(
                f"{recording.path} {why}, so the times in {self.table.path} may count from two points, and no event "
                "says which. Give the 'onset' in seconds and the 'sample', both from the start of the file."
            )
        return self._unmarked(possible[0], inside(possible[0]))

    def _unmarked(self, seconds: np.ndarray, inside: np.ndarray) -> Fit:
        if inside.mean() < 0.5:
            assert isinstance(self.recording, Continuous)
            raise self.table.refuse(
                int(np.flatnonzero(self.trials)[inside.argmin()]),
                next(iter(self.columns)),
                f"outside the {self.recording.samples / self.recording.rate:.6g} s of {self.recording.path.name}, as "
                "most rows are. Count from the recording's start, and give --onset-unit ms or samples if that is the "
                "unit. Or the recording is cut short.",
            )
        if len(np.unique(seconds[self.trials])) < self.trials.sum():
            raise self._shared_onset()
        return Fit(np.full(len(seconds), NONE), seconds)
