"""Places a table's rows in a recording by their order and their codes, where there are no times to compare."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from stages.datasets.alignment import MOST_MISFITS, NONE, MisfitError, by_sequence, numbered, odd_event
from stages.datasets.evidence import Evidence
from stages.datasets.tables import Table
from stages.datasets.trials import Continuous, Cut, Marker, Recording, Shown
from stages.datasets.triggers import bearing, code_key, counted
from stages.errors import CaiaError

MOST_BUTTONS = 4
TELLING = 0.1  # codes tell trials apart if two rows share one at most this often

Pairs = list[tuple[int, int]]  # a place in the recording, and its row


def is_lookup(table: Table) -> bool:
    """Tell whether each code stands for one picture, rather than for a kind of trial."""
    rows = zip(*map(table.text, ("code", "image", "concept", "split")), strict=True)
    pairs = {(code_key(code), "\t".join(cells).lower()) for code, *cells in rows if code}
    return bool(pairs) and len(dict(pairs)) == len(pairs)


def is_legend(table: Table) -> bool:
    """Tell whether the table says what each code shows, rather than listing trials."""
    codes = [code_key(code) for code in table.text("code") if code]
    return "trial" not in table and len(set(codes)) == len(codes)


@dataclass(frozen=True)
class Order:
    """`pictures` has each row's, and `onsets` the table's columns of times."""

    recording: Recording
    table: Table
    pictures: Sequence[Shown | None]
    evidence: Evidence
    onsets: Mapping[str, np.ndarray]

    def _in_sequence(self, rows: np.ndarray, lookup: bool) -> Pairs | None:
        """Pair the rows and events whose codes come in the same order, if nearly all do."""
        recording, table, markers = self.recording, self.table, self.evidence.markers
        if "trial" in table:
            numbers = table.numbers("trial", True, np.array([bool(picture) for picture in self.pictures]))
            if len(np.unique(numbers[rows])) == len(rows):  # or else they start again in each block
                rows = rows[np.argsort(numbers[rows])]
        if (times := recording.seconds_at(np.array([marker.place for marker in markers], int))) is not None:
            markers, times = [markers[event] for event in np.argsort(times, kind="stable")], np.sort(times)
        claims = defaultdict(list)
        with suppress(MisfitError):
            row_codes, event_codes = numbered(
                [self.evidence.codes[row] for row in rows], [marker.code for marker in markers]
            )
            for event, row in zip(by_sequence(row_codes, event_codes, times).tolist(), rows.tolist(), strict=True):
                claims[event].append(row)
        claims.pop(NONE, None)
        sure = [(event, own[0]) for event, own in claims.items() if len({self.pictures[row] for row in own}) == 1]
        # A table that lists few codes twice may only say what each code shows, and must then cover every event.
        is_list = "trial" in table or not lookup or len(rows) >= 1.5 * len({*self.evidence.codes} - {""})
        expected = (min if is_list else max)(len(rows), len(markers))
        enough = len(sure) >= (1 - MOST_MISFITS) * expected
        return [(markers[event].place, row) for event, row in sure] if enough else None

    def agrees_wholly(self) -> bool:
        """Tell whether the rows have the events' codes, one for one, and enough different ones to prove it."""
        codes = list(filter(None, self.evidence.codes))
        return len(set(codes)) > 1 / TELLING and codes == [marker.code for marker in self.evidence.markers]

    def _is_numbered_legend(self) -> bool:
        codes = [int(code) for code in self.evidence.codes if code.isdecimal()]
        return bool(codes) and codes == sorted(set(codes))

    def _require_same_origin(self, unsent: set[str]) -> None:
        """No trigger line can send a 0, so a program that counts from there sends one more."""
        beyond = max((int(code) for code in self.evidence.codes if code.isdecimal()), default=0) + 1
        if "0" in unsent and bearing(self.recording.markers(), [str(beyond)]):
            problem = (
                f"but the codes of {self.recording.path.name} run from 1 to {beyond}. Give them as they were sent."
            )
            raise self.table.refuse(self.evidence.codes.index("0"), "code", problem)

    def _without_buttons(self) -> Sequence[Marker]:
        """Leave out the events of a few frequent codes that follow a picture sooner than any picture does."""
        markers = self.evidence.markers
        counts, codes = Counter(code for _, code in markers), np.array([code for _, code in markers])
        if isinstance(self.recording, Cut) or len(counts) < 2 * MOST_BUTTONS:
            return markers
        ranked, places = counts.most_common(MOST_BUTTONS + 1), np.array([place for place, _ in markers])
        frequent = np.isin(codes, [code for code, count in ranked if count > 1.5 * ranked[-1][1]])
        pace, since = np.quantile(np.diff(places[~frequent]), 0.1), np.diff(places, prepend=-np.inf)
        return [marker for marker, early in zip(markers, frequent & (since < 0.7 * pace), strict=True) if not early]

    def by_codes(self) -> Pairs | None:
        """Return the pairs if the codes decide them, whatever was lost or added."""
        table, (markers, codes, _) = self.table, self.evidence
        rows, lookup = np.flatnonzero(np.array(codes) != ""), is_lookup(table)
        counts = Counter(filter(None, codes))
        telling = sum(count * (count - 1) for count in counts.values()) <= TELLING * len(rows) * (len(rows) - 1)
        all_coded = all(code for code, picture in zip(codes, self.pictures, strict=True) if picture)
        if not is_legend(table) and (lookup or telling) and all_coded and (pairs := self._in_sequence(rows, lookup)):
            return pairs
        sent = Counter(code for _, code in markers)
        if not rows.size or not lookup or (sent - counts and (len(rows) >= 1.5 * len(counts) or "trial" in table)):
            return None
        if "trial" in table and self.recording.seconds_at(rows[:0]) is not None and not self._is_numbered_legend():
            return None  # its order is not the recording's
        self._require_same_origin(counts.keys() - sent.keys())
        markers, unused = self._without_buttons(), defaultdict(list)
        for row in rows[::-1].tolist():
            unused[codes[row]].append(row)
        return [(place, unused[code].pop() if len(unused[code]) > 1 else unused[code][0]) for place, code in markers]

    def _trial_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return each of these rows' place among the trials, from 0."""
        table, recording = self.table.only(np.isin(np.arange(len(self.table)), rows)), self.recording
        if "trial" in table:
            numbers = table.whole_numbers("trial")
            if numbers.min() not in (0, 1):
                raise table.refuse(int(numbers.argmin()), "trial", "but the first must be 0 or 1. List every trial.")
            pictures: dict[int, Shown] = {}
            for at, (number, row) in enumerate(zip(numbers.tolist(), rows.tolist(), strict=True)):
                if (picture := self.pictures[row]) and pictures.setdefault(number, picture) != picture:
                    advice = "Number a recording's trials right through, and name several in a 'recording' column."
                    raise table.refuse(at, "trial", f"as on an earlier line with another picture. {advice}")
            return numbers - numbers.min()
        role = next((role for role, seconds in self.onsets.items() if np.isfinite(seconds[rows]).all()), None)
        onsets = self.onsets[role][rows] if role else np.arange(len(table))
        in_time_order = not isinstance(recording, Cut) or (
            recording.onsets is not None and (np.diff(recording.onsets) > 0).all()
        )
        if role and not in_time_order and len(back := np.flatnonzero(np.diff(onsets) < 0)):
            advice = f"Add a 'trial' column that gives each row's place in {recording.path.name}."
            raise table.refuse(int(back[0]) + 1, role, f"which is earlier than the line before. {advice}")
        return np.argsort(np.argsort(onsets, kind="stable"))

    def _epochs_in_order(self, recording: Cut, listed: int) -> np.ndarray:
        """Return the epoch of each trial, or NONE for one that was rejected."""
        places = np.arange(recording.count)
        if not recording.before_rejection:
            return places
        numbers, before = recording.before_rejection
        if self.table.path != recording.path and (np.diff(numbers) < 0).any():
            raise CaiaError(
                f"The epochs of {recording.path} were put in another order, and {self.table.path} may follow either. "
                "Save the pictures in the epochs' metadata under 'image', or match them by a 'code' column."
            )
        if before == listed != recording.count:
            places = np.full(listed, NONE)
            places[numbers] = np.arange(recording.count)
        return places

    def _miscount(self, listed: int, found: int, every_epoch: bool) -> CaiaError:
        recording, table, codes = self.recording, self.table, [code_key(code) for code in self.table.text("code")]
        if "trial" not in table and 2 * len(set(codes)) > len(codes) > len(set(codes)) and all(codes):
            again = next(row for row, code in enumerate(codes) if codes.index(code) < row)
            return table.refuse(
                again, "code", "as on an earlier line. Give each code one picture, or list every trial."
            )
        advice = f"It has {counted(recording.markers())}. Name the codes that mark a picture with --marker"
        if every_epoch:
            layout = "Save the array with trials first and channels second"
            advice = "Check that the two belong together" if recording.markers() else layout
        advice += ", and list every trial, with an empty image for those to skip."
        if isinstance(recording, Continuous):
            advice += " If triggers were lost or added, an 'onset' column on any clock shows which."
        if recording.cautions:
            advice = f"{' '.join(recording.cautions)} Copy it again, with all of its files."
        return CaiaError(f"{table.path} lists {listed} trials, but {recording.path} has {found}. {advice}")

    def by_count(self, fillers: np.ndarray, every_epoch: bool) -> Pairs:
        """One lost or extra event would shift every later picture, so the counts must agree exactly."""
        recording, table, (markers, codes, _) = self.recording, self.table, self.evidence
        places = np.unique([marker.place for marker in markers]).astype(int)
        listed = np.ones(len(table), bool)
        if "trial" in table:
            listed = np.array(list(map(any, zip(table.text("image"), table.text("trial"), strict=True))))
        elif len(places) == (~fillers).sum():  # they have no events
            listed = ~fillers
        rows = np.flatnonzero(listed)
        numbers = self._trial_numbers(rows)
        count = int(numbers.max()) + 1
        if every_epoch and isinstance(recording, Cut):
            places = self._epochs_in_order(recording, count)
        if len(places) != count:
            raise self._miscount(count, len(places), every_epoch)
        pairs = sorted(pair for pair in zip(places[numbers].tolist(), rows.tolist(), strict=True) if pair[0] != NONE)
        known = set(markers)
        if wrong := [row for place, row in pairs if codes[row] and (place, codes[row]) not in known]:
            raise table.refuse(
                wrong[0], "code", f"but that trial of {recording.path.name} has another. Check the order."
            )
        told, shows = len({*codes} - {""}) > 1, {place for place, row in pairs if self.pictures[row]}
        odd = odd_event(places / recording.rate) if isinstance(recording, Continuous) and not told else None
        if odd is not None and places[odd] in shows:
            raise CaiaError(
                f"Event {odd + 1} of {recording.path}, at {places[odd] / recording.rate:.6g} s, breaks the pace of the "
                "others, so it may be spurious and hide a lost one. Every picture between the two would then be wrong. "
                f"Add an 'onset' column, on any clock, to {table.path}. If that event is a trial, empty its image."
            )
        return pairs
