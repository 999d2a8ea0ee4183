"""Places each row of a trial table in its recording: by onset, by trial number or by event code."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from stages.datasets.named import Run
from stages.datasets.settings import SourceSettings
from stages.datasets.tables import Table, header_key, named_columns
from stages.datasets.trials import Continuous, Cut, Marker, Recording, Shown
from stages.errors import CaiaError, a_few

# caia holds out its own validation concepts, so a lab's go back into training.
SPLIT_WORDS = dict.fromkeys(["train", "training", "val", "valid", "validation"], "train") | {
    "test": "test",
    "testing": "test",
}
PLACING = ("onset", "sample", "trial", "code")  # the first that a table has is used
CLOCK_TOLERANCE = 0.02  # seconds between an onset and the marker of the same event


def code_key(code: str) -> str:
    """One spelling for 'Stimulus/S  7', 'S7', '7' and '7.0'."""
    key = re.sub(r"^(stimulus|response|event|comment)/", "", code.lower()).replace(" ", "")
    return re.sub(r"^s?0*(\d+)([.,]0*)?$", r"\1", key)


def counted(markers: Iterable[Marker]) -> str:
    counts = Counter(marker.code for marker in markers)
    return a_few((f"'{code}' x{count}" for code, count in counts.most_common()), 12) or "no events"


def shown_in(table: Table) -> list[Shown | None]:
    """The picture of each row, or None for a row without one, such as a catch trial."""
    names, concepts, splits = (table.text(role) for role in ("image", "concept", "split"))
    rows = [row for row, name in enumerate(names) if name]
    if not rows:
        raise CaiaError(f"{table.path} names no picture under '{table.name_of('image')}'. Fill that column in.")
    for role, cells in (("concept", concepts), ("split", splits)):
        blank = [row for row in rows if not cells[row]]
        if blank and len(blank) < len(rows):
            raise table.refuse(blank[0], role, "but other rows have one. Fill it in, or remove the column.")
    if unknown := [row for row in rows if splits[row] and splits[row].lower() not in SPLIT_WORDS]:
        raise table.refuse(unknown[0], "split", "not train or test. Correct it, or rename a column that is no split.")
    return [
        Shown(name, re.sub(r"[.,]0+$", "", concept.lower()), SPLIT_WORDS.get(split.lower(), "")) if name else None
        for name, concept, split in zip(names, concepts, splits, strict=True)
    ]


def _in_order(recording: Recording, table: Table, places: Sequence[int] | np.ndarray, rows: Iterable[int]) -> Run:
    """The run in which `places` show the pictures of those `rows`. A place of -1 is not in the recording."""
    pictures = shown_in(table)
    at: dict[int, tuple[int, Shown]] = {}
    for place, row in zip(np.asarray(places).tolist(), rows, strict=True):
        picture = pictures[row]
        if picture and place != -1 and at.setdefault(place, (row, picture))[1] != picture:
            raise CaiaError(
                f"{table.path} gives one event of {recording.path.name} to both line {table.lines[at[place][0]]} and "
                f"line {table.lines[row]}. If it covers several recordings, name them in a 'recording' column."
            )
    ordered = sorted(at)
    return Run(recording, np.array(ordered, int), [at[place][1] for place in ordered])


def _unit(table: Table, role: str, chosen: str | None) -> str:
    header = header_key(table.name_of(role))
    stated = "samples" if "sample" in header else "ms" if header.endswith("ms") else "seconds"
    return "samples" if role == "sample" else chosen or stated


def _seconds(table: Table, role: str, rate: float, unit: str) -> np.ndarray:
    if unit == "samples":
        return table.whole_numbers(role) / rate
    return table.numbers(role, large=unit == "ms") / (1000 if unit == "ms" else 1)


def by_onset(recording: Continuous, table: Table, role: str, unit: str | None) -> Run:
    table = table.only(map(bool, table.text("image"))) if any(table.text("image")) else table
    unit = _unit(table, role, unit)
    if recording.first_sample and unit == "samples":
        raise CaiaError(
            f"{recording.path} numbers its first sample {recording.first_sample}, so the samples in {table.path} may "
            "count from there or from 0. Give an onset column in seconds from the start of the file, or event codes."
        )
    seconds, length = _seconds(table, role, recording.rate, unit), recording.samples / recording.rate
    outside = np.flatnonzero((seconds < 0) | (seconds > length))
    if 2 * len(outside) > len(seconds):
        raise table.refuse(
            int(outside[0]),
            role,
            f"outside the {length:.6g} s of {recording.path.name}, as most rows are. Count from the recording's "
            "start, and give --onset-unit ms or samples if that is the unit. Or the recording is cut short.",
        )
    places = np.rint(seconds * recording.rate).astype(int)
    return _in_order(recording, table, np.where(places < 0, places - 1, places), range(len(table)))


def _require_same_clock(run: Run, table: Table) -> None:
    """Presentation software logs onsets on its own clock. Where the table has event codes too, that shows."""
    codes = {code_key(code) for code in table.text("code")}
    marked = np.array([marker.place for marker in run.recording.markers() if code_key(marker.code) in codes])
    if 2 * len(marked) < len(run.places):
        return
    after = np.searchsorted(marked, run.places)
    apart = np.minimum(*(np.abs(marked[np.clip(side, 0, len(marked) - 1)] - run.places) for side in (after - 1, after)))
    if (typical := np.median(apart) / run.recording.rate) > CLOCK_TOLERANCE:
        raise CaiaError(
            f"The onsets in {table.path} lie about {typical:.3g} s from the events of {run.recording.path.name}, so "
            f"they may be on another clock. Match by event with --columns code={table.name_of('code')}, "
            "or trust them with --columns onset=HEADER."
        )


def _by_code(recording: Recording, table: Table) -> Run:
    row_of = {code_key(code): row for row, code in enumerate(table.text("code")) if code}
    hits = [(place, row_of[key]) for place, code in recording.markers() if (key := code_key(code)) in row_of]
    if not hits:
        raise CaiaError(
            f"{recording.path} has none of the codes in {table.path} ({a_few(row_of)}). "
            f"It has {counted(recording.markers())}. Put those in the table."
        )
    return _in_order(recording, table, *zip(*hits, strict=True))


def is_lookup(table: Table) -> bool:
    """Whether each code stands for one picture, rather than for a kind of trial."""
    pairs = [(code_key(code), shown) for code, shown in zip(table.text("code"), shown_in(table), strict=True) if code]
    distinct = len(dict(pairs))
    return bool(pairs) and distinct == (len(pairs) if "trial" in table else len(set(pairs)))


def _by_trial(recording: Recording, table: Table, settings: SourceSettings) -> Run:
    """One lost or extra event would shift every later picture, so the counts must agree exactly."""
    markers = settings.marker
    numbered = [bool(image or trial) for image, trial in zip(table.text("image"), table.text("trial"), strict=True)]
    table = table.only(numbered) if "trial" in table else table
    numbers = table.whole_numbers("trial") if "trial" in table else np.arange(len(table))
    if numbers.min() not in (0, 1):
        raise table.refuse(int(numbers.argmin()), "trial", "but the first must be 0 or 1. List every trial.")
    numbers = numbers - numbers.min()
    listed, codes = int(numbers.max()) + 1, [code_key(code) for code in table.text("code")]
    wanted = {code_key(code) for code in markers} or {code for code in codes if code}
    events = [marker for marker in recording.markers() if not wanted or code_key(marker.code) in wanted]
    places = np.unique([marker.place for marker in events]).astype(int)
    advice = f"It has {counted(recording.markers())}. Name the codes that mark a picture with --marker"
    if isinstance(recording, Cut) and not markers:
        places, advice = np.arange(recording.count), "Save the array as trials x channels x time"
        if recording.before_rejection and recording.before_rejection[1] == listed != recording.count:
            places = np.full(listed, -1)
            places[recording.before_rejection[0]] = np.arange(recording.count)
    if len(places) != listed:
        raise CaiaError(
            f"{table.path} lists {listed} trials, but {recording.path} has {len(places)}. {advice}, "
            "and list every trial, with an empty image for those to skip."
        )
    known = {(marker.place, code_key(marker.code)) for marker in events}
    for row, (place, code) in enumerate(zip(places[numbers].tolist(), codes, strict=True)):
        if known and code and not markers and place != -1 and (place, code) not in known:
            raise table.refuse(row, "code", f"but that trial of {recording.path.name} has another. Check the order.")
    if isinstance(recording, Cut) and recording.onsets is None and "onset" in table and all(table.text("onset")):
        onsets = np.full(recording.count + 1, np.nan)  # the last takes the trials that are not in the recording
        onsets[places[numbers]] = _seconds(table, "onset", recording.rate, _unit(table, "onset", settings.onset_unit))
        recording = replace(recording, onsets=onsets[:-1])
    return _in_order(recording, table, places[numbers], range(len(table)))


def match(recording: Recording, table: Table, settings: SourceSettings) -> Run:
    table.require("image", *named_columns(settings.columns))
    shown_in(table)
    named = [role for role in PLACING if role in named_columns(settings.columns)]
    roles = named or [role for role in PLACING if role in table]
    if isinstance(recording, Continuous) and not settings.marker and roles and roles[0] in ("onset", "sample"):
        run = by_onset(recording, table, roles[0], settings.onset_unit)
        if "code" in table and not named:
            _require_same_clock(run, table)
        return run
    if "code" in roles and not settings.marker and recording.markers() and is_lookup(table):
        return _by_code(recording, table)
    return _by_trial(recording, table, settings)
