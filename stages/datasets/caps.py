"""Which of MNE's montages a recording's channel names belong to."""

import re
from collections.abc import Iterable
from functools import cache

from stages.datasets.channels import NOT_BRAIN, plain

STANDARD_MONTAGE = "colin27_1005"
BIOSEMI_MONTAGES = ("biosemi128", "biosemi160", "biosemi256")
IN_A_BANK = re.compile(r"[a-h]\d+")  # as amplifiers number their sockets
LETTER_AND_NUMBER = re.compile(r"[a-z]\d+")
FITTING_SHARE, FEWEST_LETTERS = 0.8, 3


@cache
def names_in(montage: str) -> frozenset[str]:
    from mne.channels import make_standard_montage

    return frozenset(map(plain, make_standard_montage(montage).ch_names))


def montage_of(channels: Iterable[str]) -> str | None:
    """None unless it is certain: A1, C3 and F4 are 10-05 names, but also sockets that may be anywhere on the head."""
    names = {name for name in map(plain, channels) if not NOT_BRAIN.search(name)}
    banked, fitting = set(filter(IN_A_BANK.fullmatch, names)), names & names_in(STANDARD_MONTAGE)
    letters = {name[0] for name in fitting}
    if any(name[0] in letters for name in banked - fitting):
        # Only a whole cap counts, since the larger ones have all of its names at other places.
        return next((montage for montage in BIOSEMI_MONTAGES if banked == names_in(montage)), None)
    unmistakable = sum(not LETTER_AND_NUMBER.fullmatch(name) for name in fitting) > 1
    varied = len(letters) >= FEWEST_LETTERS and len(fitting) >= FITTING_SHARE * len(names)
    return STANDARD_MONTAGE if unmistakable or varied else None
