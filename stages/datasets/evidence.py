"""Which of a recording's events mark a table's pictures, and whether their codes bear a pairing out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stages.datasets.tables import Table, header_key
from stages.datasets.trials import Cut, Marker, Recording
from stages.datasets.triggers import NO_PICTURE, bearing, code_key, counted, one_for_each_place
from stages.errors import CaiaError

NO_EVENTS = "none"  # as a value of --marker
VAGUE_HEADERS = ("value", "event")  # such a column need not hold trigger codes
FEWEST_CODED = 10  # events


class Evidence(NamedTuple):
    markers: Sequence[Marker]  # in order
    codes: Sequence[str]  # each row's, as these events spell it, or '' where it says nothing
    named: bool  # whether they are known to be the pictures' own


def asked_for(recording: Recording, asked: Sequence[str]) -> list[Marker]:
    """Return the events that --marker names, under the recording's own names."""
    markers = recording.markers()
    if not (key_at := dict(bearing(markers, asked))):
        advice = " ".join([*recording.cautions, "Copy it again."]) if recording.cautions else "Change --marker."
        raise CaiaError(f"{recording.path} has no marker '{asked[0]}', but {counted(markers)}. {advice}")
    return [marker for marker in markers if marker.place in key_at]


def evidence_for(recording: Recording, table: Table, trials: np.ndarray, asked: Sequence[str], timed: bool) -> Evidence:
    """Return the events that --marker or the codes of the `trials` rows name, or else all that may be a picture's."""
    codes, silent = [code_key(code) for code in table.text("code")], [""] * len(table)
    if [code.lower() for code in asked] == [NO_EVENTS]:
        return Evidence([], silent, True)
    markers = asked_for(recording, asked) if asked else recording.markers()
    coded, events, wanted = bearing(markers, codes), one_for_each_place(markers), np.array(codes)[trials]
    sent = {marker.code for marker in coded}
    if asked and len(sent) == 1 and len({*wanted} - {""}) > 1:  # one code for all pictures, and conditions
        return Evidence(events, silent, True)
    its_codes = set(wanted.tolist())
    pictured = sum(marker.code in its_codes for marker in coded)
    most = np.isin(wanted, list(sent)).mean() >= 0.5 and pictured >= min(len(wanted) / 2, FEWEST_CODED)
    if pictured and (most or 2 * pictured >= len(events) or not (timed or asked)):
        rows = zip(codes, trials, strict=True)
        return Evidence(coded, [code if trial or code in sent else "" for code, trial in rows], True)
    if isinstance(recording, Cut) and not asked:
        code_at = dict(events)
        return Evidence([Marker(at, code_at.get(at, "epoch")) for at in range(recording.count)], silent, True)
    others = {code for code in {marker.code for marker in events} if not asked and NO_PICTURE.search(code.lower())}
    return Evidence([marker for marker in events if marker.code not in others], silent, bool(asked))


def require_same_codes(
    recording: Recording, table: Table, rows: np.ndarray, sent: Sequence[str], declared: bool, allowed: float
) -> None:
    """Refuse a pairing of `rows` in which equal codes, or equal pictures, have events of different codes.

    This is for events whose codes are not spelt as the table's. A share of the repeats is `allowed` to differ.
    """
    if len(set(sent)) < 2 or table.path == recording.path:
        return
    numbers = np.array([int(key) for key in map(code_key, sent) if key.isdecimal()])
    if len(numbers) > 1 and (np.diff(numbers) == 1).mean() > 0.8:  # a trial counter
        return
    coded = "code" in table and (declared or header_key(table.name_of("code")) not in VAGUE_HEADERS)
    role = "code" if coded and len(set(table.text("code"))) > 1 else "image"
    labels = np.array(table.text(role))[rows].tolist()
    if not 0.8 <= len(set(sent)) / len(set(labels)) <= 1.25 or (role == "image" and len(set(sent)) < FEWEST_CODED):
        return
    usual = {label: code for (label, code), _ in reversed(Counter(zip(labels, sent, strict=True)).most_common())}
    wrong = [at for at, (label, code) in enumerate(zip(labels, sent, strict=True)) if usual[label] != code]
    repeats = len(labels) - len(usual)
    if role == "code" and not repeats and not declared:  # nothing shows that one numbering stands for the other
        wrong = [0]
    if len(wrong) > allowed * repeats:
        raise table.refuse(
            int(rows[wrong[0]]),
            role,
            f"but its event in {recording.path.name} has the code '{sent[wrong[0]]}', which does not go with that. "
            "Check that the table is this recording's, and give it a 'code' column with the codes as they were sent.",
        )
