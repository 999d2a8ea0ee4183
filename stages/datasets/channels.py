"""Channel names: how they are compared, and the named sets."""

import re
from collections.abc import Collection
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
    r"eog|ecg|ekg|emg|trig|status|marker|event|photo|diode|"
    r"^(sti|exg|aux|misc|gsr|erg|resp|temp|plet|acc|gyro|count|time|batt)"
)


def plain(name: str) -> str:
    """One spelling for 'Oz', 'EEG OZ-Ref' and 'Oz..', and for 'MZO01' with or without its helmet's number."""
    name = re.sub(r"^eeg[ _-]+(?=[a-z])|[-_](ref|le|avg)$|\.+$", "", name.strip().lower()).replace(" ", "")
    return re.sub(rf"^({CTF_SENSOR.pattern})-\d+$", r"\1", name)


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
