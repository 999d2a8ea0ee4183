"""Finds Lab Streaming Layer streams."""

import os
from ctypes import byref, c_double, c_void_p
from typing import Any, Literal

from stages.errors import CaiaError

try:
    from mne_lsl import lsl
    from mne_lsl.lsl.load_liblsl import lib
    from mne_lsl.lsl.stream_info import _BaseStreamInfo
except ImportError:
    raise CaiaError('Streams need mne-lsl. In a clone of caia, run: pip install ".[live]"') from None

Kind = Literal["signal", "markers"]

QUIET = "[log]\nlevel = -3\n"
THIS_MACHINE = (
    "[ports]\nIPv6 = disable\n[multicast]\nResolveScope = machine\nListenAddress = 127.0.0.1\n"
    # Only one stream of a machine hears the first query. The others are asked port by port, by default too late.
    "[lab]\nKnownPeers = {127.0.0.1}\n[tuning]\nMulticastMinRTT = 0.05\nUnicastMinRTT = 0.2\n"
)
SEARCH_SECONDS, MOST_STREAMS = 0.5, 1024
BADS = "bad_channels"  # caia's own node in a stream's description


def configure(network: bool) -> None:
    """Before any other call. A lab's own configuration file, named by LSLAPICFG, stays in force."""
    if "LSLAPICFG" not in os.environ:
        lsl.set_config_content(QUIET if network else QUIET + THIS_MACHINE)


def search(seconds: float = SEARCH_SECONDS) -> list[Any]:
    """All streams. They are chosen among here, because liblsl would paste a name into its query."""
    # mne-lsl's resolve_streams would merge two senders of one name, such as those of two booths.
    found = (c_void_p * MOST_STREAMS)()
    count = lib.lsl_resolve_all(byref(found), MOST_STREAMS, c_double(seconds))
    return [_BaseStreamInfo(found[at]) for at in range(count)]


def choose(streams: list[Any], kind: Kind, name: str | None) -> Any | None:
    def suits(stream: Any) -> bool:
        is_signal = stream.sfreq > 0 and stream.dtype != "string"
        return is_signal if kind == "signal" else not is_signal

    found = [stream for stream in streams if suits(stream) and name in (None, stream.name)]
    if len(found) > 1:
        names = ", ".join(sorted(f"'{stream.name}' on {stream.hostname}" for stream in found))
        raise CaiaError(f"Several streams may be the {kind}: {names}. Name one with --{kind}, or stop the others.")
    return next(iter(found), None)
