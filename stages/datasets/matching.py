"""Places each row of a trial table in its recording: by onset, by trial number or by event code."""

import re
import shlex
from bisect import bisect
from collections import Counter, defaultdict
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
TIMED = ("onset", "sample")
PLACING = (*TIMED, "trial", "code")  # the first that a table has is used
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
            "count from there or from 0. Give an onset column in seconds from the start of the file, or match by event "
            "with --columns code=HEADER."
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


def _seconds_off(recording: Continuous, table: Table, role: str, unit: str | None) -> float:
    """Presentation software logs onsets on its own clock. That shows if the pictures have events too."""
    table, marked = table.only(map(bool, table.text("image"))), defaultdict(list)
    for place, code in recording.markers():
        marked[code_key(code) if "code" in table else ""].append(place / recording.rate)
    codes = [code_key(code) for code in table.text("code")]
    if 2 * sum(len(marked[code]) for code in set(codes)) < len(table):
        return 0
    apart = []
    for onset, code in zip(_seconds(table, role, recording.rate, _unit(table, role, unit)), codes, strict=True):
        if times := marked[code]:
            after = bisect(times, onset)
            apart.append(min(abs(time - onset) for time in times[max(after - 1, 0) : after + 1]))
    return float(np.median(apart))


def _by_checked_onset(recording: Continuous, table: Table, role: str, settings: SourceSettings) -> Run:
    run = by_onset(recording, table, role, settings.onset_unit)
    if (off := _seconds_off(recording, table, role, settings.onset_unit)) <= CLOCK_TOLERANCE:
        return run
    doubt = (
        f"lie about {off:.3g} s from the events of {recording.path.name} ({counted(recording.markers())}), "
        "so they may be on another clock. Name the codes that mark a picture with --marker"
    )
    if role not in named_columns(settings.columns):
        trust = shlex.quote(f"{role}={table.name_of(role)}")
        raise CaiaError(f"The onsets in {table.path} {doubt}, or trust the onsets with --columns {trust}.")
    cautions = (*recording.cautions, f"The onsets in {table.path.name} {doubt}.")
    return replace(run, recording=replace(recording, cautions=cautions))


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
    pairs = {(code_key(code), shown) for code, shown in zip(table.text("code"), shown_in(table), strict=True) if code}
    return bool(pairs) and len(dict(pairs)) == len(pairs)


def _has_unlisted(recording: Recording, table: Table) -> bool:
    """Whether a code occurs more often than a list of trials says, as when a button sends a picture's code."""
    listed = Counter(code_key(code) for code in table.text("code"))
    return bool(Counter(key for _, code in recording.markers() if (key := code_key(code)) in listed) - listed)


def _trial_numbers(recording: Recording, table: Table) -> np.ndarray:
    """From 0."""
    if "trial" in table:
        numbers = table.whole_numbers("trial")
        if numbers.min() not in (0, 1):
            raise table.refuse(int(numbers.argmin()), "trial", "but the first must be 0 or 1. List every trial.")
        pictures: dict[int, str] = {}
        for row, (number, image) in enumerate(zip(numbers.tolist(), table.text("image"), strict=True)):
            if image and pictures.setdefault(number, image) != image:
                advice = "Number a recording's trials right through, and name several in a 'recording' column."
                raise table.refuse(row, "trial", f"as on an earlier line with another picture. {advice}")
        return numbers - numbers.min()
    role = next((role for role in TIMED if role in table and all(table.text(role))), None)
    onsets = table.numbers(role) if role else np.arange(len(table))
    in_time_order = not isinstance(recording, Cut) or (
        recording.onsets is not None and (np.diff(recording.onsets) > 0).all()
    )
    if role and not in_time_order and len(back := np.flatnonzero(np.diff(onsets) < 0)):
        advice = f"Add a 'trial' column that gives each row's place in {recording.path.name}."
        raise table.refuse(int(back[0]) + 1, role, f"which is earlier than the line before. {advice}")
    return np.argsort(np.argsort(onsets, kind="stable"))


def _by_trial(recording: Recording, table: Table, settings: SourceSettings) -> Run:
    """One lost or extra event would shift every later picture, so the counts must agree exactly."""
    markers = settings.marker
    numbered = [bool(image or trial) for image, trial in zip(table.text("image"), table.text("trial"), strict=True)]
    table = table.only(numbered) if "trial" in table else table
    numbers = _trial_numbers(recording, table)
    listed, codes = int(numbers.max()) + 1, [code_key(code) for code in table.text("code")]
    wanted = {code_key(code) for code in markers} or {code for code in codes if code}
    events = [marker for marker in recording.markers() if not wanted or code_key(marker.code) in wanted]
    places = np.unique([marker.place for marker in events]).astype(int)
    advice = f"It has {counted(recording.markers())}. Name the codes that mark a picture with --marker"
    if isinstance(recording, Cut) and not markers:
        places = np.arange(recording.count)
        advice = (
            "Check that the two belong together" if events else "Save the array with trials first and channels second"
        )
        if (
            recording.before_rejection
            and table.path != recording.path
            and (np.diff(recording.before_rejection[0]) < 0).any()
        ):
            raise CaiaError(
                f"The epochs of {recording.path} were put in another order, and {table.path} may follow either. "
                "Save the pictures in the epochs' metadata under 'image', or match them by a 'code' column."
            )
        if recording.before_rejection and recording.before_rejection[1] == listed != recording.count:
            places = np.full(listed, -1)
            places[recording.before_rejection[0]] = np.arange(recording.count)
    if len(places) != listed:
        if "trial" not in table and 2 * len(set(codes)) > len(codes) > len(set(codes)) and all(codes):
            again = next(row for row, code in enumerate(codes) if codes.index(code) < row)
            raise table.refuse(again, "code", "as on an earlier line. Give each code one picture, or list every trial.")
        advice += ", and list every trial, with an empty image for those to skip."
        if recording.cautions:
            advice = f"{' '.join(recording.cautions)} Copy it again, with all of its files."
        raise CaiaError(f"{table.path} lists {listed} trials, but {recording.path} has {len(places)}. {advice}")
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
    if settings.marker:
        return _by_trial(recording, table, settings)
    # An unknown column may hold the codes, and then the rows need not be in the order shown.
    unknown = table.path != recording.path and sum(map(bool, table.header)) > len(table.roles)
    if not roles and (isinstance(recording, Continuous) or (unknown and recording.markers())):
        raise CaiaError(
            f"{table.path} has no onset, trial or code column, only: {a_few(table.header, 25)}. Point one out, as "
            "in --columns code=HEADER. If the rows are the trials in order, name the codes that mark a picture with "
            f"--marker: {recording.path.name} has {counted(recording.markers())}."
        )
    if isinstance(recording, Continuous) and roles[0] in TIMED:
        return _by_checked_onset(recording, table, roles[0], settings)
    by_code = "code" in roles and recording.markers() and is_lookup(table)
    if by_code and not ("trial" in table and _has_unlisted(recording, table)):
        return _by_code(recording, table)
    return _by_trial(recording, table, settings)
