"""Pairs the rows of a log with the events of a recording, by their order, codes and times.

Every pairing that keeps the order gets a point for each pair, and loses some for each jump between the two clocks.
A row gets an event only if no other pairing scores as well. Nothing here knows of files.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

ANY, NONE = -1, -1  # a code that fits every other; the event of a row that has none
TOLERANCE = 0.04  # seconds between an event and the fitted time of its row: two frames, and some rounding
SAME_CLOCK, DISPLAY_DELAY = 0.02, 0.1  # how far a table's own onsets may lie from the events: usually, and in BIDS
MOST_DRIFT = 0.0012  # seconds a second, over a rest
PAIR, JUMP, FAVOUR = 4, 6, 1  # the points for a pair, against a jump, and for starting on the recording's own clock
SHORTEST_STRETCH = 4  # pairs between two jumps
MOST_MISFITS = 0.2  # of the trials
MOST_CELLS = 30_000_000  # rows times the events that each could have
LONGEST_LOG = 30  # times the span of the events; beyond that its unit is wrong
SPARE = 16  # pairings that have this many pairs fewer than the best are compared too
NEIGHBOURS = np.arange(-2, 3)[:, None]  # the bins of offsets that count as one clock


class Stream(NamedTuple):
    """Rows or events, in order."""

    codes: np.ndarray  # whole numbers, or ANY
    times: np.ndarray  # seconds; they increase

    def only(self, kept: np.ndarray) -> "Stream":
        return Stream(self.codes[kept], self.times[kept])


class Line(NamedTuple):
    """The recording's clock less the log's, over a stretch of so many seconds."""

    offset: float  # at its start
    drift: float  # seconds a second
    seconds: float


class MisfitError(Exception):
    """`row` is the first that has no event or, if `ambiguous`, that fits several. A `share` of the trials had one."""

    def __init__(self, row: int, ambiguous: bool = False, share: float = 0) -> None:
        self.row, self.ambiguous, self.share = row, ambiguous, share


class TooManyError(MisfitError):
    """There are too many pairings to compare."""

    def __init__(self) -> None:
        super().__init__(0)


@dataclass(frozen=True)
class Fit:
    events: np.ndarray  # of each row, or NONE
    seconds: np.ndarray  # each row's time in the recording, or NaN where that is in doubt
    lines: Sequence[Line] = ()  # one for each stretch between jumps; none if the clocks are the same


def numbered(*sequences: Sequence[str]) -> list[np.ndarray]:
    """Return the same number for the same code in each sequence, and ANY for ''."""
    numbers = {code: number for number, code in enumerate({code: 0 for each in sequences for code in each})} | {"": ANY}
    return [np.array([numbers[code] for code in each], int) for each in sequences]


def spacing(times: np.ndarray) -> float:
    """Return the usual time from one trial to the next."""
    return float(np.median(np.diff(times))) if len(times) > 1 else math.inf


def _scores(
    rows: Stream, events: Stream, fewest: int, step: float, jump: int, favoured: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield, for each row, its first possible event and the best score of the pairings that end at each from there.

    Offsets are compared in bins of `step` seconds, and a `favoured` one of zero breaks a tie. With no `step`, times
    are ignored.
    """
    from scipy.ndimage import maximum_filter1d

    count, available = len(rows.codes), len(events.codes)
    up_to = np.zeros(available + 1, np.int32)  # the best that uses only the events before each
    if step:
        lowest = round((events.times[0] - rows.times[-1]) / step) - 3
        at_offset = np.zeros(round((events.times[-1] - rows.times[0]) / step) + 4 - lowest, np.int32)
        if favoured:
            at_offset[-lowest] = FAVOUR
    for row, (code, time) in enumerate(zip(rows.codes.tolist(), rows.times.tolist(), strict=True)):
        first, stop = max(0, row + fewest - count), min(available, row + available - fewest + 1)
        fits = slice(stop - first) if code == ANY else np.flatnonzero(events.codes[first:stop] == code)
        before = up_to[first:stop][fits]
        if step:
            if row and (drifted := int(MOST_DRIFT * (time - rows.times[row - 1]) / step)):
                at_offset = maximum_filter1d(at_offset, 2 * drifted + 1)
            bins = np.rint((events.times[first:stop][fits] - time) / step).astype(int) - lowest
            before = np.maximum(before - jump, at_offset[bins + NEIGHBOURS].max(axis=0))
            at_offset[bins] = before + PAIR
        scores = np.zeros(stop - first, np.int32)
        scores[fits] = before + PAIR
        yield first, scores
        np.maximum(up_to[first + 1 : stop + 1], scores, out=up_to[first + 1 : stop + 1])
        np.maximum.accumulate(up_to[first : stop + 1], out=up_to[first : stop + 1])


def _best_pairs(
    rows: Stream, events: Stream, step: float = 0, slack: int = 0, favoured: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's event in the best pairing, and whether one within `slack` pairs of it gives another event."""
    count, available = len(rows.codes), len(events.codes)
    fewest = max(1, min(count, available) - 2 * SPARE - slack)
    while True:  # a pairing with many pairs stays near the diagonal, so look there first
        if count * min(available, count + available - 2 * fewest + 1) > MOST_CELLS:
            raise TooManyError
        forward = list(_scores(rows, events, fewest, step, JUMP + PAIR * slack, favoured))
        best = max(int(scores.max(initial=0)) for _, scores in forward)
        if fewest <= max(1, best // PAIR - slack):
            break
        fewest = max(1, best // PAIR - slack - SPARE, 4 * fewest - 3 * min(count, available))
    mirrored = (Stream(each.codes[::-1], -each.times[::-1]) for each in (rows, events))
    backward = _scores(next(mirrored), next(mirrored), fewest, step, JUMP + PAIR * slack, False)
    paired, doubted = np.full(count, NONE), np.zeros(count, bool)
    for row, (_, after) in zip(reversed(range(count)), backward, strict=True):
        first, before = forward[row]
        totals = (before + after[::-1] - PAIR) * (before > 0)
        if best and totals.max(initial=0) == best:
            paired[row] = first + totals.argmax()
            rivals = first + np.flatnonzero(totals >= best - PAIR * slack)
            doubted[row] = np.ptp(events.times[rivals]) > 3 * step  # a trigger that bounced is one event
    known = np.flatnonzero(paired != NONE)  # pairs that cross belong to different pairings
    order = paired[known]
    doubted[known] |= np.maximum.accumulate(order) > np.minimum.accumulate(order[::-1])[::-1]
    return paired, doubted


def by_sequence(row_codes: np.ndarray, event_codes: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return each row's event, or NONE, from the order of the codes. Two rows may get the same one.

    The events' `times`, if known, show where a spurious trigger stands in for a lost one of the same code.
    """
    if np.array_equal(row_codes, event_codes):
        return np.arange(len(row_codes))
    rows, events = (Stream(codes, np.arange(len(codes), dtype=float)) for codes in (row_codes, event_codes))
    paired, doubted = _best_pairs(rows, events)
    paired[doubted] = NONE
    follows = (np.diff(paired) == 1) & (paired[:-1] != NONE)
    between = np.r_[True, paired[:-1] != NONE] & np.r_[paired[1:] != NONE, True]
    sure = between | np.r_[False, follows] | np.r_[follows, False]  # one pair alone, between two faults, may be chance
    if times is not None and len(known := np.flatnonzero(paired != NONE)) > 1:
        steps = np.diff(times[paired[known]])
        early = np.flatnonzero((steps > 0) & (steps < 0.7 * np.quantile(steps, 0.15)))
        sure[known[np.r_[early, early + 1]]] = False
    return np.where(sure, paired, NONE)


def _nearest(rows: Stream, events: Stream, within: float) -> np.ndarray:
    """Return the closest event with each row's code, or NONE. Both are on one clock."""
    found, apart = np.full(len(rows.times), NONE), np.full(len(rows.times), np.inf)
    first, stop = (np.searchsorted(events.times, rows.times + side) for side in (-within, within))
    for later in range(int((stop - first).max(initial=0))):
        event = np.minimum(first + later, len(events.times) - 1)
        distance = np.abs(events.times[event] - rows.times)
        closer = (
            (first + later < stop) & ((rows.codes == ANY) | (rows.codes == events.codes[event])) & (distance < apart)
        )
        found[closer], apart[closer] = event[closer], distance[closer]
    return found


def _line(times: np.ndarray, offsets: np.ndarray, tolerance: float) -> tuple[float, float]:
    """Return the offset at the first time and the drift, fitted again without the outliers."""
    design = np.c_[np.ones(len(times)), times - times[0]]
    line = np.linalg.lstsq(design, offsets)[0]
    if (near := np.abs(offsets - design @ line) <= tolerance / 2).sum() > len(times) / 2:
        line = np.linalg.lstsq(design[near], offsets[near])[0]
    return float(line[0]), float(line[1])


class Clocks:
    """A log and a recording's events. `trials` marks the rows that matter; the others only add evidence.

    `sample` is the recording's sampling interval and `length` its length, in seconds. A `declared` log, as in BIDS,
    says that it is on the recording's clock, and may have been corrected for the display's delay.
    """

    def __init__(
        self, rows: Stream, trials: np.ndarray, events: Stream, sample: float, length: float, declared: bool
    ) -> None:
        self._rows, self._trials, self._events, self._length, self._declared = rows, trials, events, length, declared
        pace = spacing(rows.times[trials])
        self._exact, self._tolerance = max(sample, 0.002) * 1.01, max(min(TOLERANCE, pace / 3), sample)
        self._step = self._tolerance / 2.5
        self._near = max(min(DISPLAY_DELAY if declared else SAME_CLOCK, pace / 3), self._exact)
        # A log that starts at 0 is timed from its first picture. That it meets the events is then chance.
        self._may_be_same = declared or rows.times[trials][0] > self._exact

    def _is_same(self, paired: np.ndarray) -> bool:
        """Tell whether the paired rows lie at their events already, with no drift."""
        times = self._rows.times[paired != NONE]
        offsets = self._events.times[paired[paired != NONE]] - times
        middle, drift = np.median(offsets), _line(times, offsets, self._tolerance)[1]
        steady = abs(drift) * np.ptp(times) <= (SAME_CLOCK if self._declared else self._exact + offsets.std())
        return bool(steady and abs(middle) <= self._near and (np.abs(offsets - middle) <= self._tolerance).all())

    def _placed(self, paired: np.ndarray, same_clock: bool, fitted: np.ndarray) -> np.ndarray:
        """A trigger is more exact than a log, unless the log was corrected for a delay."""
        marked = np.where(paired == NONE, fitted, self._events.times[paired])
        delay = np.median((marked - self._rows.times)[paired != NONE])
        if same_clock and (self._declared or abs(delay) > self._exact):
            return np.where(np.isnan(marked), np.nan, self._rows.times)
        return marked

    def as_they_are(self) -> Fit | None:
        """Return the fit if every trial has its event already, which no other pairing could improve on."""
        paired = _nearest(self._rows, self._events, self._near)
        if self._may_be_same and (paired[self._trials] != NONE).all() and self._is_same(paired):
            return Fit(paired, self._placed(paired, True, self._rows.times))
        return None

    @cached_property
    def _met(self) -> np.ndarray:
        """Each row's event, if it lies exactly there."""
        return _nearest(self._rows, self._events, self._near if self._declared else self._exact)

    def _without_other_kinds(self) -> np.ndarray:
        """Return which events are left without the frequent codes that no row meets, such as a picture's end."""
        codes = self._events.codes
        frequent = np.bincount(codes)[codes] > self._trials.sum() / 10
        return ~frequent | np.isin(codes, codes[self._met[self._met != NONE]])

    def _search(self, favoured: bool, slack: int, ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's event in the best pairing, and whether that is in doubt."""
        rows, events = self._rows, self._events
        if len(rows.times) == len(events.times) and ((rows.codes == ANY) | (rows.codes == events.codes)).all():
            offsets = events.times - rows.times
            offset, slope = _line(rows.times, offsets, self._tolerance)
            if (np.abs(offsets - offset - slope * (rows.times - rows.times[0])) <= self._tolerance).all():
                return np.arange(len(offsets)), np.zeros(len(offsets), bool)
        kept = np.flatnonzero(self._without_other_kinds()) if favoured else np.arange(len(events.times))
        kept = np.setdiff1d(kept, ignored, assume_unique=True)
        paired, doubted = _best_pairs(rows, events.only(kept), self._step, slack, favoured)
        paired = np.where(paired == NONE, NONE, kept[paired])
        claims = np.bincount(paired[paired != NONE], minlength=len(events.times))
        return paired, doubted | ((paired != NONE) & (claims[paired] > 1))

    def _lines(self, paired: np.ndarray) -> tuple[np.ndarray, list[Line]]:
        """Return each row's fitted time, and the line of each stretch between jumps. Rows outside these get NaN."""
        times, known = self._rows.times, np.flatnonzero(paired != NONE)
        offsets = self._events.times[paired[known]] - times[known]
        jumps = np.abs(np.diff(offsets)) > 3 * self._step
        if jumps.any():  # over a long rest, drift looks like a jump
            longest = max(np.split(np.arange(len(known)), np.flatnonzero(jumps) + 1), key=len)
            drift = _line(times[known[longest]], offsets[longest], self._tolerance)[1]
            jumps &= np.abs(np.diff(offsets - drift * times[known])) > 3 * self._step
        fitted, lines = np.full(len(times), np.nan), []
        for stretch in np.split(np.arange(len(known)), np.flatnonzero(jumps) + 1):
            if len(stretch) >= min(SHORTEST_STRETCH, self._trials.sum()):
                offset, slope = _line(times[known[stretch]], offsets[stretch], self._tolerance)
                inside = slice(known[stretch[0]], known[stretch[-1]] + 1)
                fitted[inside] = times[inside] + offset + slope * (times[inside] - times[inside][0])
                lines.append(Line(offset, slope, float(np.ptp(times[inside]))))
        return fitted, lines

    def _pairing(self, favoured: bool) -> tuple[np.ndarray, list[Line], np.ndarray]:
        """Return the fitted times, their lines and the rows in doubt."""
        best, doubted = self._search(favoured, 0, np.empty(0, int))
        fitted, lines = self._lines(best)
        # A few pairs between two jumps may be spurious triggers, and must not decide between two shifts of the rest.
        if len(ignored := np.unique(best[(best != NONE) & ~doubted & np.isnan(fitted)] if lines else best[:0])):
            best, doubted = self._search(favoured, 0, ignored)
            fitted = self._lines(best)[0]
        # Where noisy times make pairs miss, evenly spaced trials could score best at a wrong shift by luck.
        near = _nearest(Stream(self._rows.codes, fitted), self._events, 1.5 * self._tolerance)
        if (missed := ((near != NONE) & (best == NONE)).sum()) > 1:
            best, doubted = self._search(favoured, math.ceil(2 * math.sqrt(missed)), ignored)
        return *self._lines(np.where(doubted, NONE, best)), doubted

    def fit(self) -> Fit:
        """Fit the offset and drift between the clocks, and check every trial against them."""
        rows, events, trials = self._rows, self._events, self._trials
        if np.ptp(rows.times) > LONGEST_LOG * max(np.ptp(events.times), 1):
            raise MisfitError(int(trials.argmax()))
        favoured = bool(self._may_be_same and (self._met[trials] != NONE).mean() > 0.5)
        fitted, lines, doubted = self._pairing(favoured)
        if favoured and not np.nanmax(np.abs(fitted - rows.times), initial=0) <= self._near + self._exact:
            fitted, lines, doubted = self._pairing(False)  # the log is not on the recording's clock after all
        paired = np.where(doubted, NONE, _nearest(Stream(rows.codes, fitted), events, self._tolerance))
        has_event = paired != NONE
        if not has_event[trials].any():
            raise MisfitError(
                int(trials.argmax()), ambiguous=doubted.sum() >= 0.9 * min(len(trials), len(events.times))
            )
        stray = np.isin(events.codes, events.codes[paired[has_event & trials]]) | (rows.codes[trials] != ANY).all()
        stray[paired[has_event]] = False
        expected = rows.times + np.interp(rows.times, rows.times[has_event], (fitted - rows.times)[has_event])
        lacking = trials & ~has_event & (expected >= 0) & (expected <= self._length)
        misfits, matched = max(min(lacking.sum(), stray.sum()), doubted[trials].sum()), has_event[trials].sum()
        if misfits > MOST_MISFITS * (matched + misfits) or 2 * matched < min(trials.sum(), len(events.times)):
            first, share = int((trials & ~has_event).argmax()), has_event[trials].mean()
            raise MisfitError(first, doubted[trials].sum() >= misfits > 0, share)
        same_clock = self._is_same(paired)
        fitted = rows.times.copy() if same_clock else fitted
        fitted[doubted | self._beside(stray, paired)] = np.nan
        return Fit(paired, self._placed(paired, same_clock, fitted), () if same_clock else lines)

    def _beside(self, stray: np.ndarray, paired: np.ndarray) -> np.ndarray:
        """Tell which rows have a stray event between their neighbours' events. It may be theirs, at another time."""
        taken = paired[paired != NONE]
        return np.isin(np.cumsum(paired != NONE), np.searchsorted(taken, np.flatnonzero(stray)))


def odd_event(times: np.ndarray) -> int | None:
    """Return the first event whose timing shows that a spurious trigger hides a lost one, if there is any."""
    steps = np.diff(times)
    if len(steps) < 12:
        return None
    shortest, longest = np.quantile(steps, [0.15, 0.85])
    splits = (np.minimum(steps[:-1], steps[1:]) < 0.55 * shortest) & (steps[:-1] + steps[1:] <= 1.15 * longest)
    if splits.any() and (steps < 0.8 * shortest).mean() < 0.1:
        return int(splits.argmax()) + 1
    doubled = (steps > max(1.8 * shortest, 1.3 * longest)) & (steps < 2.2 * longest)
    alone = (steps < 0.7 * shortest) | (steps > 1.3 * longest)
    alone &= doubled[1:-1].any() | (steps > 1.8 * longest)
    return 0 if alone[0] else len(steps) if alone[-1] else None
