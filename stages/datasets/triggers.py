"""Event codes: how hardware drives them onto a trigger line, and how their names are compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from stages.datasets.trials import Marker
from stages.errors import a_few

SETTLING_SECONDS, SETTLING_SAMPLES = 0.005, 2
NARROWEST_FIELD = 4  # bits
AS_READ, LOW_BYTE = " as read/", " low byte/"  # in the names of other readings of a line's codes
TYPED = re.compile(r"(stimulus|response|event|comment)/(.*)|([^/]+)/(\d+)")
CUE = re.compile(r"(?<![a-z])(fix|fixation|cue|feedback)(?![a-z])")
NO_PICTURE = re.compile(
    rf"(?<![a-z])(response|resp|rt|button|press|key|keypress|sync|syncstatus)(?![a-z])|{CUE.pattern}"
)


@lru_cache(1 << 16)
def _parts(code: str) -> tuple[str, str]:
    """Return an event's type and its bare code. A stimulus has the type ''."""
    kind, bare = "", code.lower().replace(" ", "")
    if typed := TYPED.fullmatch(bare):
        kind, bare = (typed[1], typed[2]) if typed[1] else (typed[3], typed[4])
    return kind.replace("stimulus", ""), re.sub(r"^s?0*(\d+)([.,]0*)?$", r"\1", bare)


def code_key(code: str) -> str:
    """Return one spelling for 'Stimulus/S  7', 'S7', '7' and '7.0'. 'Response/7' is another event."""
    kind, bare = _parts(code)
    return f"{kind}/{bare}" if kind else bare


def bearing(markers: Sequence[Marker], codes: Iterable[str]) -> list[Marker]:
    """Return the events that these codes name, each under that code's key.

    A code with no type names events of one type only, the one that has most of the codes. That is a response only if
    nothing else has any.
    """
    keys = {code_key(code) for code in codes if code}
    held: dict[bool, dict[str, set[str]]] = {numeric: defaultdict(set) for numeric in (True, False)}
    for kind, bare in {_parts(marker.code) for marker in markers}:
        if bare in keys:
            held[bare.isdecimal()][kind].add(bare)
    chosen = set()
    for numeric, kinds in held.items():
        merit = {kind: (not NO_PICTURE.search(kind), len(found), not kind) for kind, found in kinds.items()}
        chosen |= {(numeric, kind) for kind in kinds if merit[kind] == max(merit.values())}

    def named(code: str) -> str | None:
        kind, bare = _parts(code)
        if kind and code_key(code) in keys:
            return code_key(code)
        return bare if bare in keys and (bare.isdecimal(), kind) in chosen else None

    name_of = {code: named(code) for code in {marker.code for marker in markers}}
    return sorted({Marker(place, name) for place, code in markers if (name := name_of[code])})


def one_for_each_place(markers: Iterable[Marker]) -> list[Marker]:
    """One event may be there under several names. The last that has no type is kept."""
    typed_first = sorted(markers, key=lambda marker: not _parts(marker.code)[0])
    return sorted({marker.place: marker for marker in typed_first}.values())


def tallied(markers: Iterable[Marker]) -> Counter[str]:
    """Count the events of each code, without the other readings of a trigger line."""
    return Counter(code for _, code in markers if AS_READ not in code and LOW_BYTE not in code)


def counted(markers: Iterable[Marker]) -> str:
    return a_few((f"'{code}' x{count}" for code, count in tallied(markers).most_common()), 12) or "no events"


def _settled(line: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Return where the line changes and to what, without the values that it passes through on the way."""
    starts = np.flatnonzero(np.diff(line, prepend=-1))
    values, lengths = line[starts], np.diff(starts, append=len(line))
    steady = (lengths > max(SETTLING_SAMPLES, SETTLING_SECONDS * rate)) | (values == 0)
    mixed = values & ~(np.roll(values, 1) | np.roll(values, -1)) == 0  # of the bits before and after it
    steady |= ~mixed & (lengths >= max(SETTLING_SAMPLES, SETTLING_SECONDS * rate))
    steady[[0, -1]] = True
    kept, at = steady.copy(), np.flatnonzero(steady)
    for before, after in np.c_[at[:-1], at[1:]][np.diff(at) > 1].tolist():
        peak = before + 1 + np.abs(values[before + 1 : after] - values[before]).argmax()
        is_pulse = values[before] == values[after] or (values[peak] > values[before] and not values[after])
        reached = peak if is_pulse else after
        kept[reached], starts[reached] = True, starts[before + 1]
    return starts[kept], values[kept]


def _fields(values: np.ndarray) -> list[int]:
    """Return the masks of the groups of bits that change apart, as a code, a button and a status bit do."""
    flips, width = values[1:] ^ values[:-1], int(values.max()).bit_length()
    edges = [0]
    for bit in range(NARROWEST_FIELD, width):
        low, high = flips % (1 << bit) > 0, flips >> bit > 0
        if (low & high).sum() <= 0.1 * min(low.sum(), high.sum()):
            edges.append(bit)
    return [(1 << stop) - (1 << start) for start, stop in pairwise([*edges, width])]


def _sent(values: np.ndarray) -> np.ndarray:
    """Return the code that each change of one field sends, or 0."""
    before, after = values[:-1], values[1:]
    changed, common = before != after, before & after
    direct = changed & (before > 0) & (after > 0)
    nested = direct & ((common == before) | (common == after))
    rests = values.min() == np.bitwise_and.reduce(values) and (after[changed] == values.min()).sum() > changed.sum() / 5
    if rests and nested.sum() >= 0.9 * direct.sum():  # pulses that overlap, and not a code that replaces the last
        return np.where(nested, after & ~before, after * changed)
    return after * changed


def line_markers(lines: Mapping[str, np.ndarray], rate: float) -> list[Marker]:
    """Return the events on each named trigger line. The name is their type where several lines have events."""
    settled = {name: _settled(line, rate) for name, line in lines.items()}
    active = {name: changes for name, changes in settled.items() if len(changes[0]) > 1}
    markers = []
    for name, (starts, values) in active.items():
        codes = np.bitwise_or.reduce([_sent(values & mask) for mask in _fields(values)])
        sent, kind = np.flatnonzero(codes), f"{name}/" * (len(active) > 1)
        markers += [Marker(at, f"{kind}{code}") for at, code in np.c_[starts[1:], codes][sent].tolist()]
        if (codes != values[1:])[sent].all():  # a table may give the codes with the line's constant bits
            markers += [Marker(at, f"{name}{AS_READ}{value}") for at, value in np.c_[starts, values][sent + 1].tolist()]
        low = np.flatnonzero(codes & 0xFF)
        if len(low) and np.ptp(codes[low] >> 8) == 0 < codes[low[0]] >> 8:  # or without a photodiode's, which each has
            markers += [
                Marker(at, f"{name}{LOW_BYTE}{code}") for at, code in np.c_[starts[1:], codes & 0xFF][low].tolist()
            ]
    return markers
