"""Channel names: how they are compared, and the named sets."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator

POSTERIOR_EEG = "P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2".split()  # noqa: SIM905
# No publication defines 17 MEG sensors. These lie symmetrically over the back of a CTF helmet.
POSTERIOR_MEG = [
    *(f"M{side}O{number}" for side in "LR" for number in (12, 21, 22, 23, 31, 32)),
    *("MZO01", "MZO02", "MZP01", "MLP51", "MRP51"),
]
CTF_SENSOR = re.compile(r"m[lrz][cfopt]\d\d")
OCCIPITAL = re.compile(r"m[lrz]o\d\d|(po|o|oi|poo|i)(z|\d+h?)")
# Many formats type every row as EEG. A trigger row spells out the picture, so it must never reach a model.
NOT_BRAIN = re.compile(
    r"eog|ecg|ekg|emg|trig|status|marker|event|photo|diode|timestamp|counter|clock|battery|accel|gyro|quality|imped|"
    r"^(sti|trg|exg(?!channel)|aux|misc|gsr|erg|resp|temp(?!oral)|plet|ppg|spo2|pulse|acc(?!umb)|count|time|batt|"
    r"packet|sample(index|num|$)|motion|magnetometer[._-]?[xyz]|quat(?!tro)|headband|validation|[xyz]_dir)|"
    # The rows of Emotiv's and Muse's headsets.
    r"^(cq|eq|mot|pow|pm|hsi)[._-]|^(raw_?cq|interpolated|fwbuffer|highbit|saturation)"
)
NEWER_NAME = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}


@cache
def plain(name: str) -> str:
    """One spelling for 'Oz', 'EEG OZ-Ref' and 'Oz..', and for 'MZO01' with or without its helmet's number."""
    name = re.sub(r"^eeg[ _-]+(?=[a-z])|[-_](ref|le|avg)$|\.+$", "", name.strip().lower()).replace(" ", "")
    return re.sub(rf"^({CTF_SENSOR.pattern})-\d+$", r"\1", name)


def site(name: str) -> str:
    """Like `plain`, and one name for T5 and P7."""
    return NEWER_NAME.get(plain(name), plain(name))


def matched(names: Iterable[str], among: Collection[str]) -> dict[str, str]:
    """What each name is called there, in their order, without those that are not there.

    T5 stands for P7, unless either list has both and so tells them apart.
    """
    names, spelt = list(names), {plain(name): name for name in among}
    taken = set(map(plain, names))
    by_site = {site(name): name for name in among if plain(name) not in taken}
    found = {name: name if name in among else spelt.get(plain(name)) or by_site.get(site(name)) for name in names}
    return {name: there for name, there in found.items() if there}


def named_set(word: str, channels: Collection[str]) -> list[str] | None:
    """The members of a set, in a fixed order whatever the file's, or None if the word names no set."""
    ordered = sorted(channels, key=plain)
    is_ctf = any(CTF_SENSOR.fullmatch(plain(name)) for name in channels)
    posterior = POSTERIOR_MEG if is_ctf else POSTERIOR_EEG
    has_montage = is_ctf or not set(map(plain, posterior)).isdisjoint(map(plain, channels))
    return {
        "all": ordered,
        "posterior": posterior if has_montage else ordered,
        "occipital": [name for name in ordered if OCCIPITAL.fullmatch(plain(name))],
    }.get(word.lower())


def channel_words(value: object) -> list[str]:
    """Names joined by commas or spaces. The space in 'MEG 0111' or 'EEG O1' belongs to the name."""
    values = value if isinstance(value, list | tuple) else [value]
    name = r"(?i)(?:[^\s,;]+:)?(?:(?:eeg|meg) +)?[^\s,;]+"
    return [word for item in values for word in re.findall(name, str(item))]


ChannelNames = Annotated[tuple[str, ...], BeforeValidator(channel_words)]
